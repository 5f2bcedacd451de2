"""The choice of a build, and the kernel tests on each build that this process did not load."""

from pathlib import Path

import pytest

from fastml import _kernels


@pytest.mark.parametrize("isa", [isa for isa in _kernels.SUPPORTED if isa != _kernels.ISA])
def test_the_kernel_tests_pass_on_another_build(run_python, isa):
    code = f"""
        import sys, pytest
        from fastml._kernels import dense
        assert dense.__file__.split("/")[-2] == {isa!r}, dense.__file__
        tests = {str(Path(__file__).parents[1])!r}
        sys.exit(pytest.main([tests, "-qm", "kernel and not slow", "-p", "no:cacheprovider"]))
    """
    assert " passed" in run_python(code, timeout=900, FASTML_ISA=isa)


def test_the_widest_build_is_the_default(run_python):
    code = "from fastml import _kernels; print(_kernels.ISA)"
    assert run_python(code, FASTML_ISA="") == _kernels.SUPPORTED[-1]


def test_an_unknown_build_is_refused_with_the_choices(run_python):
    code = """
        try:
            import fastml.cluster
        except ImportError as error:
            print(error)
    """
    message = run_python(code, FASTML_ISA="sse9")
    assert "FASTML_ISA='sse9'" in message
    assert ", ".join(_kernels.SUPPORTED) in message
