// Splits PTX text into words, strings and single punctuation marks.
#pragma once

#include <cctype>
#include <string_view>

#include "machine/report.h"

namespace gpusim {

class Lexer {
 public:
  Lexer(std::string_view text, int first_line) : text_(text), line_(first_line) { advance(0); }

  // Empty at the end of the text.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  std::string_view rest() const { return text_.substr(token_.data() - text_.data()); }

  std::string_view next() {
    const std::string_view token = token_;
    if (token.empty()) fail("PTX line {}: unexpected end of text", line_);
    advance(token.end() - text_.begin());
    return token;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("PTX line {}: expected '{}' but found '{}'", line_, token, token_);
  }

  // For the few directives that end with the line instead of a semicolon.
  void skip_line(int line) {
    while (line_ == line && !token_.empty()) next();
  }

  // Skips from an opening brace to just after its partner.
  void skip_braces() {
    size_t at = token_.data() - text_.data();
    for (int depth = 0; at < text_.size();) {
      const size_t code = skip_blanks(at);
      const char c = char_at(code);
      at = code + 1;
      depth += static_cast<int>(c == '{') - static_cast<int>(c == '}');
      if (depth == 0) break;
    }
    advance(at);
  }

 private:
  static bool in_word(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' || c == '.';
  }

  char char_at(size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

  size_t skip_blanks(size_t at) {
    for (;; ++at) {
      if (char_at(at) == '/' && char_at(at + 1) == '/') at = std::min(text_.find('\n', at), text_.size());
      if (char_at(at) == '/' && char_at(at + 1) == '*') {
        for (; at < text_.size() && text_.substr(at - 1, 2) != "*/"; ++at) line_ += text_[at] == '\n' ? 1 : 0;
        continue;
      }
      const char c = char_at(at);
      if (c == '\n') ++line_;
      if (c == '\0' || c > ' ') return std::min(at, text_.size());
    }
  }

  void advance(size_t from) {
    const size_t start = skip_blanks(from);
    size_t end = start + 1;
    if (char_at(start) == '"') {
      end = text_.find('"', end) + 1;
    } else if (char_at(start) == '.') {
      while (in_word(char_at(end)) && char_at(end) != '.') ++end;  // ".reg.b32" is two directives
    } else if (in_word(char_at(start))) {
      while (in_word(char_at(end)) || text_.substr(end, 2) == "::") end += char_at(end) == ':' ? 2 : 1;
    }
    token_ = text_.substr(start, end - start);
  }

  std::string_view text_;
  std::string_view token_;
  int line_;
};

}  // namespace gpusim
