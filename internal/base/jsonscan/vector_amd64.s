//go:build !purego

#include "textflag.h"

#define BROADCAST(c, x, y) MOVL $c, AX; VMOVD AX, x; VPBROADCASTB x, y

// BITS sets the bits of r to the highest of each byte of low and high.
#define BITS(low, high, r) VPMOVMSKB low, r; VPMOVMSKB high, AX; SHLQ $32, AX; ORQ AX, r

// MATCHES sets the bits of r for those of the 64 bytes in Y0 and Y1 that equal y's.
#define MATCHES(y, r) VPCMPEQB y, Y0, Y2; VPCMPEQB y, Y1, Y3; BITS(Y2, Y3, r)

// RUNS takes the bits of backslashes in b, of which the first is not escaped,
// and the odd bits in odd. Subtraction carries through each run of them, and so
// tells its odd from its even members: in t, a backslash's bit is set if it
// escapes, and that of the byte after a run if it is escaped.
#define RUNS(b, odd, t) LEAQ (b)(b*1), t; ORQ odd, t; SUBQ b, t; XORQ odd, t

// EXTEND widens a stretch by the bytes whose bits are in r, of the block at R12. It takes no branch.
#define EXTEND(r, start, end) \
	TZCNTQ r, AX; LEAL (R12)(AX*1), AX; CMOVLCS start, AX; CMPL AX, start; CMOVLLT AX, start; \
	BSRQ r, AX; LEAL 1(R12)(AX*1), AX; CMOVLNE AX, end

// func markStops(text *byte, blocks int, stops *uint64, backslashes, highBytes *stretch)
TEXT ·markStops(SB), NOSPLIT, $0-40
	MOVQ text+0(FP), SI
	MOVQ stops+16(FP), DI
	BROADCAST(0x22, X4, Y4)
	BROADCAST(0x5c, X5, Y5)
	BROADCAST(0x1f, X6, Y6)
	XORL R11, R11                 // 1 if the block's first byte is escaped
	XORL R12, R12
	MOVL $0x7fffffff, CX          // backslashes are from CX up to R10,
	XORL R10, R10
	MOVL CX, R14                  // and high bytes from R14 up to R15
	XORL R15, R15
	MOVQ $0xaaaaaaaaaaaaaaaa, R13

block:
	VMOVDQU (SI)(R12*1), Y0
	VMOVDQU 32(SI)(R12*1), Y1
	BITS(Y0, Y1, DX)              // high bytes
	MATCHES(Y4, R8)               // quotes
	MATCHES(Y5, R9)               // backslashes
	MOVQ    R9, AX
	ORQ     R11, AX
	ORQ     DX, AX
	JZ      plain

	EXTEND(DX, R14, R15)
	EXTEND(R9, CX, R10)
	MOVQ  R9, AX
	ORQ   R11, AX
	ANDNQ R9, R11, BX
	RUNS(BX, R13, DX)
	XORQ  DX, AX                  // escaped bytes
	ANDQ  R9, DX
	SHRQ  $63, DX
	MOVQ  DX, R11
	ANDNQ AX, R9, AX
	XORQ  AX, R8                  // an escaped quote goes, and any other escaped byte comes

plain:
	VPMAXUB Y6, Y0, Y0
	VPMAXUB Y6, Y1, Y1
	MATCHES(Y6, R9)               // control characters
	ORQ     R9, R8
	MOVQ    R8, (DI)
	ADDQ    $64, R12
	ADDQ    $8, DI
	DECQ    blocks+8(FP)
	JNZ     block

	MOVQ backslashes+24(FP), AX
	MOVL CX, 0(AX)
	MOVL R10, 4(AX)
	MOVQ highBytes+32(FP), AX
	MOVL R14, 0(AX)
	MOVL R15, 4(AX)
	VZEROUPPER
	RET

// In scanValue, DI is the text and SI the position in it. R11 has a 1, and
// after it a bit for each open bracket, which is set for an object.
#define OUTSIDE 1
#define IN_OUTERMOST_OBJECT 3

// TOKEN loads the next byte into AX. It goes by way of SPACE, which stands apart, if that is white space.
#define TOKEN(here, space) here: MOVBLZX (DI)(SI*1), AX; CMPL AX, $0x20; JLS space
#define SPACE(space, back) space: BTQ AX, R12; JCC decline; INCQ SI; JMP back

// STRING passes over the string that begins at SI, from stop to stop. One load has the bits of 56 bytes at least.
#define STRING(again, far, escape) \
	INCQ SI; \
again: \
	MOVQ SI, CX; SHRQ $3, CX; MOVL SI, BX; ANDL $7, BX; SHRXQ BX, (R8)(CX*1), DX; TZCNTQ DX, DX; JCS far; \
	ADDQ DX, SI; CMPB (DI)(SI*1), $0x22; JNE escape; INCQ SI

// HEX_DIGIT checks the byte at an offset from SI. The digits are no letters, and the letters may have either case.
#define HEX_DIGIT(offset) \
	MOVBLZX offset(DI)(SI*1), AX; LEAL -0x30(AX), BX; CMPL BX, $9; JLS 5(PC); \
	ORL $0x20, AX; SUBL $0x61, AX; CMPL AX, $5; JHI decline

// STRING_REST is the rare ways of a STRING. The bits are those of b, f, n, r and t, counted from a.
#define STRING_REST(again, far, escape, unicode) \
far: \
	ADDQ $56, SI; JMP again; \
escape: \
	MOVBLZX (DI)(SI*1), AX; INCQ SI; CMPL AX, $0x2f; JEQ again; CMPL AX, $0x75; JEQ unicode; \
	SUBL $0x61, AX; CMPL AX, $19; JHI decline; MOVL $0xa2022, BX; BTL AX, BX; JCS again; JMP decline; \
unicode: \
	HEX_DIGIT(0); HEX_DIGIT(1); HEX_DIGIT(2); HEX_DIGIT(3); ADDQ $4, SI; JMP again

// DIGITS passes over one or more, and leaves the byte after them in AX.
#define DIGITS(more) \
	MOVBLZX (DI)(SI*1), AX; LEAL -0x30(AX), BX; CMPL BX, $9; JHI decline; \
more: \
	INCQ SI; MOVBLZX (DI)(SI*1), AX; LEAL -0x30(AX), BX; CMPL BX, $9; JLS more

// func scanValue(text *byte, stops *uint64, i int, members *member, room int) (end, count int)
TEXT ·scanValue(SB), NOSPLIT, $0-56
	MOVQ text+0(FP), DI
	MOVQ stops+8(FP), R8
	MOVQ i+16(FP), SI
	MOVQ members+24(FP), R9       // the member in hand
	MOVQ room+32(FP), R10
	SHLQ $4, R10
	ADDQ R9, R10
	MOVQ $OUTSIDE, R11
	MOVQ $0x100002600, R12        // the bits of white space

	TOKEN(value, valueSpace)
dispatch:
	CMPL AX, $0x22
	JNE  notString
	STRING(valueString, valueFar, valueEscape)

afterValue:
	CMPQ R11, $IN_OUTERMOST_OBJECT
	JHI  separator
	JNE  outsideObject
	MOVL SI, 12(R9)
	ADDQ $16, R9

	TOKEN(separator, separatorSpace)
	CMPL  AX, $0x2c
	JNE   close
	INCQ  SI
	TESTB $1, R11
	JZ    value

	TOKEN(key, keySpace)
firstKey:
	CMPL AX, $0x22
	JNE  decline
	MOVL SI, R13
	STRING(keyString, keyFar, keyEscape)
	MOVL SI, DX
	TOKEN(colon, colonSpace)
	CMPL AX, $0x3a
	JNE  decline
	INCQ SI
	TOKEN(memberValue, memberSpace)
	CMPQ R11, $IN_OUTERMOST_OBJECT
	JNE  dispatch
	CMPQ R9, R10
	JEQ  decline
	MOVL R13, 0(R9)
	MOVL DX, 4(R9)
	MOVL SI, 8(R9)
	JMP  dispatch

notString:
	CMPL AX, $0x39
	JHI  notNumber
	CMPL AX, $0x2d
	JNE  unsigned
	INCQ SI

unsigned:
	CMPB (DI)(SI*1), $0x30
	JEQ  zero
	DIGITS(whole)

fraction:
	CMPL AX, $0x2e
	JNE  exponent
	INCQ SI
	DIGITS(decimals)

exponent:
	ORL     $0x20, AX
	CMPL    AX, $0x65
	JNE     afterValue
	INCQ    SI
	MOVBLZX (DI)(SI*1), AX
	SUBL    $0x2b, AX
	ANDL    $~2, AX               // 0 for a plus or a minus
	JNZ     2(PC)
	INCQ    SI
	DIGITS(power)
	JMP     afterValue

zero:
	INCQ    SI
	MOVBLZX (DI)(SI*1), AX
	JMP     fraction

notNumber:
	CMPL AX, $0x7b
	JNE  notObject
	INCQ SI
	ADDQ R11, R11
	JCS  decline
	INCQ R11
	TOKEN(object, objectSpace)
	CMPL AX, $0x7d
	JNE  firstKey

close:
	MOVL R11, BX                  // the bracket is ] and 0x20 more for an object
	ANDL $1, BX
	SHLL $5, BX
	ADDL $0x5d, BX
	CMPL AX, BX
	JNE  decline
	INCQ SI
	SHRQ $1, R11
	JMP  afterValue

notObject:
	CMPL AX, $0x5b
	JNE  word
	INCQ SI
	ADDQ R11, R11
	JCS  decline
	TOKEN(array, arraySpace)
	CMPL AX, $0x5d
	JNE  dispatch
	JMP  close

word:
	MOVL (DI)(SI*1), AX
	ADDQ $4, SI
	CMPL AX, $0x65757274          // true
	JEQ  afterValue
	CMPL AX, $0x6c6c756e          // null
	JEQ  afterValue
	CMPL AX, $0x736c6166          // fals
	JNE  decline
	CMPB (DI)(SI*1), $0x65
	JNE  decline
	INCQ SI
	JMP  afterValue

outsideObject:
	CMPQ R11, $OUTSIDE
	JNE  separator
	MOVQ SI, end+40(FP)
	SUBQ members+24(FP), R9
	SHRQ $4, R9
	MOVQ R9, count+48(FP)
	RET

decline:
	MOVQ $-1, end+40(FP)
	MOVQ $0, count+48(FP)
	RET

	SPACE(valueSpace, value)
	SPACE(separatorSpace, separator)
	SPACE(keySpace, key)
	SPACE(colonSpace, colon)
	SPACE(memberSpace, memberValue)
	SPACE(objectSpace, object)
	SPACE(arraySpace, array)
	STRING_REST(valueString, valueFar, valueEscape, valueUnicode)
	STRING_REST(keyString, keyFar, keyEscape, keyUnicode)

// KEEP copies those of the 8 bytes at an offset whose bits are the lowest in DX.
#define KEEP(offset) \
	MOVBLZX DX, AX; SHRL $8, DX; VMOVQ offset(SI), X1; VMOVQ (R8)(AX*8), X2; VPSHUFB X2, X1, X1; VMOVQ X1, (DI); \
	POPCNTL AX, AX; ADDQ AX, DI

// func dropBackslashes(out, content *byte, length int, kept *[256][8]byte) (read, written int)
TEXT ·dropBackslashes(SB), NOSPLIT, $0-48
	MOVQ out+0(FP), DI
	MOVQ content+8(FP), SI
	MOVQ length+16(FP), CX
	MOVQ kept+24(FP), R8
	LEAQ -32(SI)(CX*1), CX        // the last place for a block
	BROADCAST(0x22, X4, Y4)
	BROADCAST(0x5c, X5, Y5)
	BROADCAST(0x2f, X6, Y6)
	MOVQ $0xaaaaaaaaaaaaaaaa, R13

block:
	CMPQ      SI, CX
	JHI       done
	VMOVDQU   (SI), Y0
	VPCMPEQB  Y5, Y0, Y1
	VPMOVMSKB Y1, R9              // backslashes
	VPCMPEQB  Y4, Y0, Y2
	VPCMPEQB  Y6, Y0, Y3
	VPOR      Y2, Y1, Y1
	VPOR      Y3, Y1, Y1
	VPMOVMSKB Y1, R10             // bytes that stand for themselves when escaped
	RUNS(R9, R13, DX)
	ANDNL     DX, R10, AX
	JNZ       done

	ANDL R9, DX
	MOVL DX, R11                  // a block that ends within an escape is a byte shorter
	SHRL $31, R11
	NOTL DX
	KEEP(0)
	KEEP(8)
	KEEP(16)
	KEEP(24)
	ADDQ $32, SI
	SUBQ R11, SI
	JMP  block

done:
	SUBQ content+8(FP), SI
	SUBQ out+0(FP), DI
	MOVQ SI, read+32(FP)
	MOVQ DI, written+40(FP)
	VZEROUPPER
	RET
