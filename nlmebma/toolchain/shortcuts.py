"""What makes a program of equations compile in under half of the time, with no cost to its speed.

Most of the gain is from reading only the part of Stan's library that the program calls. Stan has a header
for each function, and index headers that include them all. Defining an index's guard skips it.
"""

import re
import sys

from nlmebma.toolchain.install import PRIVATE_VERSION, CmdStan

_INDEXES = ("STAN_MATH_REV_HPP", "STAN_MATH_PRIM_FUN_HPP", "STAN_MATH_PRIM_FUNCTOR_HPP")
#: What the class around any program needs. Stan's adjustments to Eigen must come first.
_ALWAYS = (
    *("prim/fun/Eigen", "rev/core", "prim/fun/constants", "prim/functor/apply", "prim/functor/for_each"),
    *("prim/constraint", "rev/fun/accumulator", "rev/fun/from_var_value", "rev/fun/to_var_value"),
)
#: Stan builds two error messages for every assignment of a vector, even where it is told to check no index.
_NO_SIZE_CHECKS = "#define check_size_match(...) size(0)"
_CALLED = re.compile(r"stan::math::(\w+)")
#: The longest function, which reads the data and runs once.
_CONSTRUCTOR = re.compile(r"^ +(?=\w+\(stan::io::var_context&)", re.MULTILINE)


def quicker_code(code: str, cmdstan: CmdStan) -> str:
    """Return stanc's C++, trimmed; or unchanged, for a version of Stan whose headers may differ."""
    if cmdstan.version != PRIVATE_VERSION:
        return code
    library = cmdstan.folder / "stan" / "lib" / "stan_math" / "stan" / "math"
    names = sorted(set(_CALLED.findall(code)))
    possible = [f"prim/{kind}/{name}" for kind in ("fun", "prob") for name in names]
    headers = [*_ALWAYS, *(header for header in possible if (library / f"{header}.hpp").is_file())]
    skipped = [f"#define {guard}" for guard in _INDEXES]
    included = [f"#include <stan/math/{header}.hpp>" for header in headers]
    code = _CONSTRUCTOR.sub('__attribute__((optimize("O0"))) ', code)
    return "\n".join([*skipped, *included, _NO_SIZE_CHECKS, code])


def quicker_flags(cmdstan: CmdStan) -> list[str]:
    """Return the flags that follow the usual ones. Scalar code gains nothing from -O3."""
    is_gcc = cmdstan.private and sys.platform == "linux"
    return ["-O2", *["-ftrack-macro-expansion=0"] * is_gcc]
