// Activations are stored in fp32 or bf16, and all arithmetic is in fp32. These widen as they load and round as they
// store.
#if defined(BERT_STORAGE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_STORAGE_INL_H
#undef BERT_STORAGE_INL_H
#else
#define BERT_STORAGE_INL_H
#endif

#include <cmath>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Each lane's nearest bf16 is in its upper half, and the lower half holds leftovers. Ties go to even, as on a GPU.
template <class D>
HWY_INLINE auto rounded_bits(D d, hn::Vec<D> values) {
  const hn::RebindToUnsigned<D> words;
  const auto bits = hn::BitCast(words, hn::IfThenElse(hn::IsNaN(values), hn::Set(d, NAN), values));
  return hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const float* from) {
  return hn::LoadU(d, from);
}
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const Bf16* from) {
  const hn::RebindToUnsigned<D> words;
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(hn::Rebind<Bf16, D>(), from))));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, float* to) {
  hn::StoreU(values, d, to);
}
template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, Bf16* to) {
  const hn::Rebind<Bf16, D> halves;
  hn::StoreU(hn::TruncateTo(halves, hn::ShiftRight<16>(rounded_bits(d, values))), halves, to);
}

// Calls body(T()) with the type that stores a dtype.
template <class Body>
HWY_INLINE void with_type(DType dtype, const Body& body) {
  if (dtype == DType::bf16) return body(Bf16());
  body(float());
}

template <class From, class To>
HWY_INLINE void convert(const From* from, To* to, int64_t count) {
  if constexpr (std::is_same_v<From, To>) {
    if (from != to) std::copy_n(from, count, to);
  } else {
    for_each_vector(count, [=](auto d, int64_t i) HWY_ATTR { store(load(d, from + i), d, to + i); });
  }
}

template <class To, class From>
HWY_INLINE void add_to(To* sums, const From* terms, int64_t count) {
  for_each_vector(
      count, [=](auto d, int64_t i) HWY_ATTR { store(hn::Add(load(d, sums + i), load(d, terms + i)), d, sums + i); });
}

// A kernel that sweeps a row several times works on these. In fp32 they are the tensor's own row. Otherwise they are a
// copy in the room, and write_row must follow any change.
HWY_INLINE float* blank_row(const Tensor& tensor, int64_t row, Room& room) {
  return tensor.dtype == DType::f32 ? tensor.row<float>(row) : room.take<float>(tensor.cols);
}
HWY_INLINE float* read_row(const Tensor& tensor, int64_t row, Room& room) {
  float* values = blank_row(tensor, row, room);
  if (tensor.dtype == DType::bf16) convert(tensor.row<Bf16>(row), values, tensor.cols);
  return values;
}
HWY_INLINE void write_row(const float* values, const Tensor& tensor, int64_t row) {
  with_type(tensor.dtype, [&]<class T>(T) HWY_ATTR { convert(values, tensor.row<T>(row), tensor.cols); });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
