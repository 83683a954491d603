// Integer and bit instructions. References work bit by bit, as the PTX manual defines them.
#include <algorithm>

#include "selftest/arithmetic.h"

namespace {

using S = int32_t;
using SL = int64_t;

R extract_field(R a, R position, R length, bool is_signed) {
  position &= 255, length &= 255;
  const R sign = is_signed && length != 0 ? a >> std::min(position + length - 1, 31U) & 1 : 0;
  R d = 0;
  for (R i = 0; i < 32; ++i) d |= (i < length && position + i < 32 ? a >> (position + i) & 1 : sign) << i;
  return d;
}

R insert_field(R a, R b, R position, R length) {
  for (R i = 0; i < length && position + i < 32; ++i)
    b = (b & ~(1U << (position + i))) | (a >> i & 1) << (position + i);
  return b;
}

R permute(R a, R b, R c) {
  const R words[2] = {a, b};
  int8_t in[8], out[4];
  std::memcpy(in, words, 8);
  for (int i = 0; i < 4; ++i, c >>= 4) out[i] = c & 8 ? in[c & 7] >> 7 : in[c & 7];
  std::memcpy(&a, out, 4);
  return a;
}

R reverse(R a) {
  R d = 0;
  for (int i = 0; i < 32; ++i) d |= (a >> i & 1) << (31 - i);
  return d;
}

PTX(Add16, H, H, "add.s16 %0, %1, %2", a + b)
PTX(AddSaturating, R, R, "add.sat.s32 %0, %1, %2", std::clamp<SL>(SL(S(a)) + S(b), INT32_MIN, INT32_MAX))
PTX(SubSaturating, R, R, "sub.sat.s32 %0, %1, %2", std::clamp<SL>(SL(S(a)) - S(b), INT32_MIN, INT32_MAX))
PTX(Sub64, L, L, "sub.s64 %0, %1, %2", a - b)
PTX(MulLow, L, L, "mul.lo.s64 %0, %1, %2", (a * b))
PTX(MulHigh, R, R, "mul.hi.u32 %0, %1, %2", L(a) * b >> 32)
PTX(MulHighSigned, R, R, "mul.hi.s32 %0, %1, %2", SL(S(a)) * S(b) >> 32)
PTX(MulHigh64, L, L, "mul.hi.s64 %0, %1, %2", __int128(SL(a)) * SL(b) >> 64)
PTX(MulWide, L, R, "mul.wide.s32 %0, %1, %2", SL(S(a)) * S(b))
PTX(MulWide16, R, H, "mul.wide.u16 %0, %1, %2", R(a) * b)
PTX(MadLow, R, R, "mad.lo.s32 %0, %1, %2, %3", (a * b + c))
PTX(MadHigh, R, R, "mad.hi.u32 %0, %1, %2, %3", (L(a) * b >> 32) + c)
PTX(MadWide, L, R, "mad.wide.u32 %0, %1, %2, -5", L(a) * b - 5)
CASE(Div, 7, 0, R, R, d = b ? a / b : 0, b ? a / b : 0)
CASE(DivSigned, 7, 0, R, R, d = b + 1 > 1 ? S(a) / S(b) : 0, b + 1 > 1 ? S(a) / S(b) : 0)
CASE(RemSigned, 7, 0, R, R, d = b + 1 > 1 ? S(a) % S(b) : 0, b + 1 > 1 ? S(a) % S(b) : 0)
CASE(Div64, 7, 0, L, L, d = b + 1 > 1 ? SL(a) / SL(b) : 0, b + 1 > 1 ? SL(a) / SL(b) : 0)
CASE(Rem64, 7, 0, L, L, d = b ? a % b : 0, b ? a % b : 0)
CASE(DivByConstants, 7, 0, L, L, d = SL(a) / 768 + R(b) % 7 + S(c) / 3, SL(a) / 768 + R(b) % 7 + S(c) / 3)
PTX(AddWithCarry, R, R, ".reg .b32 t; add.cc.u32 t, %1, %2; addc.cc.u32 t, %3, %1; addc.u32 %0, t, 0",
    (L(c) + a + ((L(a) + b) >> 32)) % (1ULL << 32) + ((L(c) + a + ((L(a) + b) >> 32)) >> 32))
PTX(SubWithBorrow, R, R, ".reg .b32 t; sub.cc.u32 t, %1, %2; subc.cc.u32 t, %3, %1; subc.u32 %0, t, 0",
    c - a - (a < b) - (c < L(a) + (a < b)))
PTX(MadWithCarry, L, L, ".reg .b64 t; mad.lo.cc.u64 t, %1, %2, %3; madc.hi.u64 %0, %1, %2, 0",
    (__uint128_t(a) * b + c) >> 64)
CASE(PackedSub, 7, 0, R, R, d = __vsub2(a, b), H(a - b) | R(H((a >> 16) - (b >> 16))) << 16)
PTX(MinSigned, R, R, "min.s32 %0, %1, %2", std::min(S(a), S(b)))
PTX(Min16, H, H, "min.s16 %0, %1, %2", std::min(int16_t(a), int16_t(b)))
PTX(MaxUnsigned, L, L, "max.u64 %0, %1, %2", std::max(a, b))
PTX(Abs, R, R, "abs.s32 %0, %1", std::llabs(S(a)))
PTX(Neg, L, L, "neg.s64 %0, %1", 0 - a)
PTX(Logic, R, R, ".reg .b32 t, u; and.b32 t, %1, %2; not.b32 u, %3; or.b32 t, t, u; xor.b32 %0, t, 0x55",
    ((a & b) | ~c) ^ 0x55)
PTX(Lop3, R, R, "lop3.b32 %0, %1, %2, %3, 0x1a", ((a & b) | c) ^ a)
PTX(Shl, R, R, "shl.b32 %0, %1, %2", b < 32 ? a << b : 0)
PTX(Shr, R, R, "shr.u32 %0, %1, %2", b < 32 ? a >> b : 0)
PTX(ShrSigned, R, R, "shr.s32 %0, %1, %2", S(a) >> std::min(b, 31U))
PTX(Shr16, H, H, "shr.s16 %0, %1, 3", int16_t(a) >> 3)
PTX(Shl64, L, L, ".reg .b32 n; cvt.u32.u64 n, %2; shl.b64 %0, %1, n", R(b) < 64 ? a << R(b) : 0)
PTX(FunnelLeft, R, R, "shf.l.wrap.b32 %0, %1, %2, %3", c % 32 ? b << c % 32 | a >> (32 - c % 32) : b)
PTX(FunnelRight, R, R, "shf.r.clamp.b32 %0, %1, %2, %3", c >= 32 ? b : c ? b << (32 - c) | a >> c : a)
PTX(Prmt, R, R, "prmt.b32 %0, %1, %2, %3", permute(a, b, c))
PTX(Bfe, R, R, "bfe.u32 %0, %1, %2, %3", extract_field(a, b, c, false))
PTX(BfeSigned, R, R, "bfe.s32 %0, %1, %2, %3", extract_field(a, b, c, true))
PTX(Bfi, R, R, "bfi.b32 %0, %1, %2, %3, 11", insert_field(a, b, c & 255, 11))
PTX(Popc, R, L, "popc.b64 %0, %1", __builtin_popcountll(a))
PTX(Clz, R, R, "clz.b32 %0, %1", a ? __builtin_clz(a) : 32)
PTX(Bfind, R, R, "bfind.u32 %0, %1", a ? 31 - __builtin_clz(a) : -1)
PTX(Brev, R, R, "brev.b32 %0, %1", reverse(a))
PTX(Repack16, L, L, ".reg .b16 h<4>; mov.b64 {h0, h1, h2, h3}, %1; mov.b64 %0, {h1, h2, h3, h0}", a >> 16 | a << 48)
PTX(Repack32, L, L, ".reg .b32 t; mov.b64 {_, t}, %1; mov.b64 %0, {t, 7}", a >> 32 | 7ULL << 32)
PTX(Repack8, R, R, ".reg .b8 y<4>; mov.b32 {y0, y1, y2, y3}, %1; mov.b32 %0, {y3, y2, y1, y0}", __builtin_bswap32(a))
PTX(SignExtend, L, R, "cvt.s64.s32 %0, %1", SL(S(a)))
PTX(SignExtendByte, L, L, "cvt.s64.s8 %0, %1", SL(int8_t(a)))
PTX(Truncate, H, L, "cvt.u16.u64 %0, %1", H(a))
PTX(ConvertSaturating, H, R, "cvt.sat.u16.s32 %0, %1", std::clamp(S(a), 0, 65535))
PTX(NestedScopes, R, R, ".reg .b32 t; mov.b32 t, %1; {.reg .b32 t; mov.b32 t, 9;} add.s32 %0, t, 1", a + 1)
PTX(Guards, R, R, ".reg .pred p; setp.lo.u32 p, %1, %2; @p mov.b32 %0, 4; @!p mov.b32 %0, %3", a < b ? 4 : c)
PTX(Set, R, R, "set.ge.u32.s32 %0, %1, %2", S(a) >= S(b) ? ~0U : 0)
PTX(SetpCombined, R, R,
    ".reg .pred p, q, r; setp.ne.s32 r, %3, 0; setp.gt.and.s32 p|q, %1, %2, !r; selp.b32 %0, 1, 0, p; @q mov.b32 %0, 2",
    c != 0        ? 0
    : S(a) > S(b) ? 1
                  : 2)
PTX(PredicateLogic, R, L,
    ".reg .pred p, q; setp.le.s64 p, %1, %2; setp.eq.or.b64 q, %1, %3, p; not.pred q, q; xor.pred p, p, q; selp.u32 "
    "%0, 1, 0, p",
    SL(a) <= SL(b) || a != c)
PTX(JumpTable, R, R,
    ".reg .b32 i; rem.u32 i, %1, 3; T: .branchtargets A, B, C; brx.idx i, T; A: mov.b32 %0, 5; bra E; B: mov.b32 %0, "
    "%2; bra E;"
    "C: mov.b32 %0, %3; E: add.s32 %0, %0, 0",
    a % 3 == 0   ? 5
    : a % 3 == 1 ? b
                 : c)

}  // namespace
