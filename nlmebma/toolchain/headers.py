"""Let a program read only the part of Stan's library that it calls, which halves the time to compile.

Stan has a header for each function, and index headers that include them all. Defining an index's guard
skips it. A precompiled header would have to be built first, and is a very large file.
"""

import re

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


def with_few_headers(code: str, cmdstan: CmdStan) -> str:
    """Return stanc's C++ for a program with no gradients; unchanged under any other version of Stan."""
    if cmdstan.version != PRIVATE_VERSION:
        return code
    library = cmdstan.folder / "stan" / "lib" / "stan_math" / "stan" / "math"
    names = sorted(set(_CALLED.findall(code)))
    possible = [f"prim/{kind}/{name}" for kind in ("fun", "prob") for name in names]
    headers = [*_ALWAYS, *(header for header in possible if (library / f"{header}.hpp").is_file())]
    skipped = [f"#define {guard}" for guard in _INDEXES]
    included = [f"#include <stan/math/{header}.hpp>" for header in headers]
    return "\n".join([*skipped, *included, _NO_SIZE_CHECKS, code])
