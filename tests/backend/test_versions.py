"""The text for older releases of LLVM. `make test-colab` and `make test-intel-mac` run on them."""

from compiler.backend.llvm import versions

TEXT = """\
  %a = call <2 x i8> @llvm.masked.load(ptr align 4 %p, <2 x i1> %m, <2 x i8> splat (i8 0))
  %b = call {i64, i1} @llvm.smul.with.overflow(i64 %x, i64 3), !dbg !DILocation(line: 1, scope: !0)
  %c = fadd <2 x float> %a, splat (float 1.0)
  call void @llvm.x86.sse2.pause()"""


def test_llvm_15_gets_declarations_whole_constants_and_alignments_as_operands(monkeypatch):
    monkeypatch.setattr(versions, "LLVM", 15)
    lines = versions.respell(TEXT).splitlines()
    assert "(ptr %p, i32 4, <2 x i1> %m, <2 x i8> <i8 0, i8 0>)" in lines[0]
    assert lines[2].endswith("%a, <float 1.0, float 1.0>")
    assert lines[4:] == [
        "declare <2 x i8> @llvm.masked.load.n0(ptr, i32, <2 x i1>, <2 x i8>)",
        "declare {i64, i1} @llvm.smul.with.overflow.n1(i64, i64)",
        "declare void @llvm.x86.sse2.pause()",
    ]
