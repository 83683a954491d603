// Which matrix element each lane holds, for mma.m16n8k16 and ldmatrix. A test compares these tables with CuTe's.
// `value` counts a lane's elements across its registers, low half first.
#pragma once

namespace gpusim {

struct Element {
  int row;
  int column;
};

// A is 16 x 16 (m, k), with 8 values per lane.
constexpr Element a_element(int lane, int value) {
  return {lane / 4 + 8 * (value / 2 % 2), 2 * (lane % 4) + value % 2 + 8 * (value / 4)};
}

// B is 16 x 8 (k, n), with 4 values per lane.
constexpr Element b_element(int lane, int value) { return {2 * (lane % 4) + value % 2 + 8 * (value / 2), lane / 4}; }

// C and D are 16 x 8 (m, n), with 4 values per lane.
constexpr Element c_element(int lane, int value) { return {lane / 4 + 8 * (value / 2), 2 * (lane % 4) + value % 2}; }

// One 8 x 8 matrix, with 2 values per lane. Row r of matrix i lies at the address that lane 8i + r gives.
constexpr Element loaded_element(int lane, int value, bool transposed) {
  const Element straight{lane / 4, 2 * (lane % 4) + value};
  return transposed ? Element{straight.column, straight.row} : straight;
}

}  // namespace gpusim
