// Durations, sizes and counts as people type them. `place` names the flag or variable in a refusal.
#pragma once

#include <cstdint>
#include <string_view>

namespace bert {

// 90s, 30m, 6h, 1d, 1h30m, 05:30:00 or 1-12:00:00. A bare number is refused: schedulers disagree on its unit.
double parse_duration(std::string_view text, std::string_view place);
// 40G, 40GB, 40 GiB or 512M, all in powers of 1024.
int64_t parse_bytes(std::string_view text, std::string_view place);
// Whether the text ends in a letter.
bool has_unit(std::string_view text);
// 512K, 4M, 50B or 1.7T, all in powers of 1000.
int64_t parse_count(std::string_view text, std::string_view place);

}  // namespace bert
