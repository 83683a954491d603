// Floating-point instructions and conversions. The 16-bit references are the host code in NVIDIA's headers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "selftest/arithmetic.h"

namespace {

H bits(__half value) { return __half_as_ushort(value); }
H bits(__nv_bfloat16 value) { return __bfloat16_as_ushort(value); }
F from_half(H value) { return __half2float(__ushort_as_half(value)); }
F from_brain(H value) { return __bfloat162float(__ushort_as_bfloat16(value)); }
H to_half(D value) { return std::isnan(value) ? 0x7fff : bits(__double2half(value)); }
H to_brain(D value) { return std::isnan(value) ? 0x7fff : bits(__double2bfloat16(value)); }
R half_fma(H a, H b, H c) { return to_half(D(from_half(a)) * from_half(b) + from_half(c)); }
R brain_product(H a, H b) { return to_brain(D(from_brain(a)) * from_brain(b)); }

F down(long double exact) { return F(exact) > exact ? std::nextafter(F(exact), -INFINITY) : F(exact); }
F up(long double exact) { return -down(-exact); }
F toward_zero(long double exact) { return exact < 0 ? up(exact) : down(exact); }
F flush(F a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.0F, a) : a; }
D clamp(D a, D low, D high) { return std::isnan(a) ? 0 : a <= low ? low : std::fmin(a, high); }

PTX(FloatAdd, F, F, "add.rn.f32 %0, %1, %2", a + b)
PTX(FloatSubFlushed, F, F, "sub.ftz.f32 %0, %1, %2", flush(flush(a) - flush(b)))
PTX(FloatAddSaturated, F, F, "add.sat.f32 %0, %1, %2", clamp(a + b, 0, 1))
PTX(FloatMulDown, F, F, "mul.rm.f32 %0, %1, %2", down(D(a) * b))
PTX(FloatMulTowardZero, F, F, "mul.rz.f32 %0, %1, %2", toward_zero(D(a) * b))
PTX(FloatFma, F, F, "fma.rn.f32 %0, %1, %2, %3", std::fma(a, b, c))
PTX(FloatFmaUp, F, F, "fma.rp.f32 %0, %1, %2, 0f80000000", up(D(a) * b))
PTX(FloatDiv, F, F, "div.rn.f32 %0, %1, %2", a / b)
PTX(FloatSqrt, F, F, "sqrt.rn.f32 %0, %1", std::sqrt(a))
PTX(FloatRcp, F, F, "rcp.rn.f32 %0, %1", 1 / a)
PTX(FloatNegAbs, F, F, "abs.f32 %0, %1; neg.f32 %0, %0", -std::fabs(a))
PTX(FloatCopysign, F, F, "copysign.f32 %0, %1, %2", std::copysign(b, a))
PTX(FloatMin, F, F, "min.f32 %0, %1, %2", a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b))
PTX(FloatMax, F, F, "max.f32 %0, %1, %2", a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b))
PTX_SM80(FloatMaxNan, F, F, "max.NaN.f32 %0, %1, 0f3F800000", std::isnan(a) ? a : std::fmax(a, 1.0F))
PTX(DoubleFma, D, D, "fma.rn.f64 %0, %1, %2, %3", std::fma(a, b, c))
PTX(DoubleChain, D, D, ".reg .f64 t; div.rn.f64 t, %1, %2; sqrt.rn.f64 t, t; add.rn.f64 %0, t, 0d4000000000000000",
    std::sqrt(a / b) + 2)
PTX_CASE(DivApprox, 7, 2, F, F, "div.approx.f32 %0, %1, %2", std::fabs(b) > 0x1p126F ? a * 0 : a / b)
PTX_CASE(Rsqrt, 7, 2, F, F, "rsqrt.approx.ftz.f32 %0, %1", 1 / std::sqrt(flush(a)))
PTX_CASE(Ex2, 7, 2, F, F, "ex2.approx.ftz.f32 %0, %1", flush(std::pow(2.0, a)))
PTX_CASE(Lg2, 7, 2, F, F, "lg2.approx.f32 %0, %1", std::log2(D(a)))
PTX_CASE(Tanh, 7, 2, F, F, "tanh.approx.f32 %0, %1", std::tanh(D(a)))

// The maths library, within the errors that CUDA's programming guide lists for it.
CASE(Expf, 7, 2, F, F, d = expf(a), std::exp(D(a)))
CASE(Logf, 7, 1, F, F, d = logf(a), std::log(D(a)))
CASE(Erff, 7, 2, F, F, d = erff(a), std::erf(D(a)))
CASE(Tanhf, 7, 2, F, F, d = tanhf(a), std::tanh(D(a)))
CASE(Powf, 7, 4, F, F, d = powf(a, b), std::pow(D(a), D(b)))
CASE(Cosf, 7, 2, F, F, d = cosf(a), std::cos(D(a)))
CASE(Exp, 7, 1, D, D, d = exp(a), std::exp((long double)a))
CASE(Pow, 7, 2, D, D, d = pow(a, b), std::pow((long double)a, (long double)b))

#define PREDICATE(name, test, expected) PTX(name, R, F, ".reg .pred p; " test "; selp.u32 %0, 1, 0, p", expected)
#define COMPARE(test, expected) PREDICATE(Setp_##test, "setp." #test ".f32 p, %1, %2", expected)
COMPARE(eq, a == b)
COMPARE(ne, std::islessgreater(a, b))
COMPARE(lt, a < b)
COMPARE(le, a <= b)
COMPARE(gt, a > b)
COMPARE(ge, a >= b)
COMPARE(equ, std::isunordered(a, b) || a == b)
COMPARE(neu, a != b)
COMPARE(ltu, std::isunordered(a, b) || a < b)
COMPARE(leu, std::isunordered(a, b) || a <= b)
COMPARE(gtu, std::isunordered(a, b) || a > b)
COMPARE(geu, std::isunordered(a, b) || a >= b)
COMPARE(num, !std::isunordered(a, b))
COMPARE(nan, std::isunordered(a, b))
PREDICATE(SetpFlushed, "setp.lt.ftz.f32 p, %1, %2", flush(a) < flush(b))
PREDICATE(TestFinite, "testp.finite.f32 p, %1", std::isfinite(a))
PREDICATE(TestInfinite, "testp.infinite.f32 p, %1", std::fabs(a) == INFINITY)
PREDICATE(TestNan, "testp.notanumber.f32 p, %1", a != a)
PREDICATE(TestSubnormal, "testp.subnormal.f32 p, %1", flush(a) == 0 && a != 0)

PTX(ToIntNearest, R, F, "cvt.rni.s32.f32 %0, %1", int32_t(clamp(std::rint(a), INT32_MIN, INT32_MAX)))
PTX(ToUnsigned, R, F, "cvt.rzi.u32.f32 %0, %1", R(clamp(a, 0, UINT32_MAX)))
PTX(ToShortUp, H, F, "cvt.rpi.s16.f32 %0, %1", int16_t(clamp(std::ceil(a), INT16_MIN, INT16_MAX)))
PTX(ToLongDown, L, D, "cvt.rmi.s64.f64 %0, %1",
    a >= 0x1p63   ? INT64_MAX
    : a > -0x1p63 ? int64_t(std::floor(a))
                  : INT64_MIN)
PTX(Floor, F, F, "cvt.rmi.f32.f32 %0, %1", std::floor(a))
PTX(Saturate, F, F, "cvt.sat.f32.f32 %0, %1", clamp(a, 0, 1))
PTX(FromInt, F, R, "cvt.rn.f32.s32 %0, %1", F(int32_t(a)))
PTX(FromUnsignedDown, F, R, "cvt.rm.f32.u32 %0, %1", down(a))
PTX(FromLongUp, F, L, "cvt.rp.f32.s64 %0, %1", up(int64_t(a)))
PTX(ToDouble, D, F, "cvt.f64.f32 %0, %1", a)
PTX(FromDouble, F, D, "cvt.rn.f32.f64 %0, %1", F(a))
PTX(FromDoubleTowardZero, F, D, "cvt.rz.f32.f64 %0, %1", toward_zero(a))
PTX(FromHalf, F, H, "cvt.f32.f16 %0, %1", from_half(a))
PTX(ToHalf, H, F, "cvt.rn.f16.f32 %0, %1", bits(__float2half_rn(a)))
PTX(ToHalfTowardZero, H, F, "cvt.rz.f16.f32 %0, %1", bits(__float2half_rz(a)))
PTX(ToHalfDown, H, F, "cvt.rm.f16.f32 %0, %1", bits(__float2half_rd(a)))
PTX(ToHalfUp, H, F, "cvt.rp.f16.f32 %0, %1", bits(__float2half_ru(a)))
PTX(DoubleToHalf, H, D, "cvt.rn.f16.f64 %0, %1", to_half(a))
PTX(IntToHalf, H, R, "cvt.rn.f16.s32 %0, %1", to_half(int32_t(a)))
PTX(HalfToInt, R, H, "cvt.rzi.s32.f16 %0, %1", int32_t(clamp(from_half(a), INT32_MIN, INT32_MAX)))
PTX_SM80(ToHalfPair, R, F, "cvt.rn.f16x2.f32 %0, %1, %2", R(to_half(a)) << 16 | to_half(b))
PTX_SM80(ToBrainPair, R, F, "cvt.rn.bf16x2.f32 %0, %1, %2", R(to_brain(a)) << 16 | to_brain(b))
PTX_SM80(ToBrainTowardZero, H, F, "cvt.rz.bf16.f32 %0, %1", bits(__float2bfloat16_rz(a)))
PTX_SM80(ToBrainRectified, H, F, "cvt.rn.relu.bf16.f32 %0, %1", a <= 0 ? 0 : to_brain(a))
PTX(HalfAdd, H, H, "add.f16 %0, %1, %2", to_half(D(from_half(a)) + from_half(b)))
PTX(HalfPairFma, R, R, "fma.rn.f16x2 %0, %1, %2, %3", half_fma(a >> 16, b >> 16, c >> 16) << 16 | half_fma(a, b, c))
PTX(HalfPairSet, R, R, "set.lt.f16x2.f16x2 %0, %1, %2",
    (from_half(a >> 16) < from_half(b >> 16) ? 0x3c000000 : 0) | (from_half(a) < from_half(b) ? 0x3c00 : 0))

// The headers choose different instructions for each generation.
CASE(ToBrain, 7, 0, H, F, d = __bfloat16_as_ushort(__float2bfloat16(a)), to_brain(a))
CASE(FromBrain, 7, 0, F, H, d = __bfloat162float(__ushort_as_bfloat16(a)), from_brain(a))
CASE(DoubleToBrain, 7, 0, H, D, d = __bfloat16_as_ushort(__double2bfloat16(a)), to_brain(a))
CASE(BrainMul, 7, 0, H, H, d = __bfloat16_as_ushort(__hmul(__ushort_as_bfloat16(a), __ushort_as_bfloat16(b))),
     brain_product(a, b))
CASE(BrainLess, 7, 0, R, H, d = __hlt(__ushort_as_bfloat16(a), __ushort_as_bfloat16(b)), from_brain(a) < from_brain(b))
CASE(HalfPairRoundTrip, 7, 0, F, F, d = __half22float2(__floats2half2_rn(a, b)).y, from_half(to_half(b)))

}  // namespace
