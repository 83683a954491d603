// Tensor-core instructions. Products are exact and sums round to nearest in f32; the hardware's rounding is
// unspecified.
#include <cmath>
#include <cstring>

#include "engine/access.h"
#include "instructions/fragments.h"
#include "instructions/opcodes.h"

namespace gpusim {
namespace {

void require_whole_warp(const Warp& warp, const Instruction& instruction, LaneMask mask) {
  if (mask != kAllLanes)
    warp.fault(instruction, std::countr_zero(mask), "this instruction needs all 32 lanes of the warp");
}

// Spreads registers of 16-bit pairs over a matrix. Unrolled, the layout folds into fixed shuffles.
template <class Format, Element kLayout(int, int), int kRegisters, int kColumns>
void unpack(const Warp& warp, const Reg* registers, float (&matrix)[16][kColumns]) {
#pragma GCC unroll 4
  for (int i = 0; i < kRegisters; ++i) {
    uint16_t halves[2 * kWarpSize];
    std::memcpy(halves, warp.lanes<uint32_t>(registers[i]), sizeof(halves));
    float values[2 * kWarpSize];
    for (int j = 0; j < 2 * kWarpSize; ++j) values[j] = Format::widen(halves[j]);
#pragma GCC unroll 64
    for (int j = 0; j < 2 * kWarpSize; ++j) {
      const Element at = kLayout(j / 2, 2 * i + j % 2);
      matrix[at.row][at.column] = values[j];
    }
  }
}

// Operands: four registers of D, four of A, two of B and four of C.
template <class Format>
void multiply(Warp& warp, const Instruction& instruction, LaneMask mask) {
  require_whole_warp(warp, instruction, mask);
  using Row = float __attribute__((vector_size(8 * sizeof(float))));
  alignas(64) float a[16][16];
  alignas(64) float b[16][8];
  unpack<Format, a_element, 4>(warp, &instruction.operand[4], a);
  unpack<Format, b_element, 2>(warp, &instruction.operand[8], b);
  Row b_rows[16];
  std::memcpy(b_rows, b, sizeof(b));
  Row sums[16] = {};
  for (int k = 0; k < 16; ++k) {
#pragma GCC unroll 16
    for (int m = 0; m < 16; ++m) sums[m] += a[m][k] * b_rows[k];
  }
  alignas(64) float product[16][8];
  std::memcpy(product, sums, sizeof(product));
  alignas(64) float d[4][kWarpSize];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const float* c = warp.lanes<float>(instruction.operand[10 + i]);
#pragma GCC unroll 32
    for (int lane = 0; lane < kWarpSize; ++lane)
      d[i][lane] = product[c_element(lane, i).row][c_element(lane, i).column];
    for (int lane = 0; lane < kWarpSize; ++lane) d[i][lane] += c[lane];
  }
  for (int i = 0; i < 4; ++i) warp.write(instruction.operand[i], d[i], mask);
}

template <bool kTransposed>
void distribute(Warp& warp, Reg destination, const uint16_t (&matrix)[8][8]) {
  uint16_t halves[2 * kWarpSize];
#pragma GCC unroll 64
  for (int j = 0; j < 2 * kWarpSize; ++j) {
    const Element at = loaded_element(j / 2, j % 2, kTransposed);
    halves[j] = matrix[at.row][at.column];
  }
  std::memcpy(warp.lanes<uint32_t>(destination), halves, sizeof(halves));
}

// Operands: a register for each matrix, then the base.
template <bool kTransposed>
void load_matrices(Warp& warp, const Instruction& instruction, LaneMask mask) {
  require_whole_warp(warp, instruction, mask);
  const int count = instruction.results;
  Access access(instruction.space, Action::kMatrixLoad, 16, kAllLanes >> (kWarpSize - 8 * count));
  access.set_addresses(warp, instruction.operand[count], instruction.immediate);
  perform(warp, instruction, access);
  for (int i = 0; i < count; ++i) {
    uint16_t matrix[8][8];
    for (int row = 0; row < 8; ++row) std::memcpy(matrix[row], access.host[8 * i + row], sizeof(matrix[row]));
    distribute<kTransposed>(warp, instruction.operand[i], matrix);
  }
}

void transpose(Warp& warp, const Instruction& instruction, LaneMask mask) {
  require_whole_warp(warp, instruction, mask);
  uint16_t matrix[8][8];
  for (int j = 0; j < 2 * kWarpSize; ++j) {
    const Element at = loaded_element(j / 2, j % 2, false);
    matrix[at.row][at.column] = warp.lanes<uint32_t>(instruction.operand[1])[j / 2] >> 16 * (j % 2);
  }
  distribute<true>(warp, instruction.operand[0], matrix);
}

void require(Decoder& d, std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (!d.take(modifier)) d.reject();
  }
}

// Operand 0 holds the results.
Instruction& emit_for_whole_warp(Decoder& d, Handler handler, std::vector<Reg> sources) {
  require(d, {"sync", "aligned"});
  std::vector<Reg> results;
  for (const Operand& part : d.parts(0)) results.push_back(d.destination(part));
  sources.push_back(d.constant(kAllLanes));
  Instruction& instruction = d.emit(handler, results, sources);
  instruction.flow = Flow::kCollective;
  return instruction;
}

void decode_mma(Decoder& d) {
  require(d, {"m16n8k16", "row", "col", "f32", "f32"});
  const bool brain = d.take("bf16");
  brain ? require(d, {"bf16"}) : require(d, {"f16", "f16"});
  std::vector<Reg> sources;
  for (size_t i = 1; i <= 3; ++i) {
    for (const Operand& part : d.parts(i)) sources.push_back(d.source(part, kWord));
  }
  if (d.parts(0).size() != 4 || sources.size() != 10) d.reject();
  emit_for_whole_warp(d, brain ? multiply<BFloat16> : multiply<Float16>, sources);
}

void decode_ldmatrix(Decoder& d) {
  const size_t count = d.parts(0).size();
  require(d, {"m8n8", "b16", count == 1 ? "x1" : count == 2 ? "x2" : "x4"});
  const Address address = d.address(1, d.take_space());
  Instruction& instruction =
      emit_for_whole_warp(d, d.take("trans") ? load_matrices<true> : load_matrices<false>, {address.base});
  instruction.space = address.space;
  instruction.immediate = address.offset;
}

void decode_movmatrix(Decoder& d) {
  require(d, {"m8n8", "trans", "b16"});
  emit_for_whole_warp(d, transpose, {d.source(1, kWord)});
}

}  // namespace

void add_matrix_opcodes(OpcodeTable& table) {
  table.general.insert({{"mma", decode_mma}, {"ldmatrix", decode_ldmatrix}, {"movmatrix", decode_movmatrix}});
}

}  // namespace gpusim
