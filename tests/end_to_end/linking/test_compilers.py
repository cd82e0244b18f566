"""What a compiler says of code that cannot work."""

import os
import re

import pytest
from launching import ROOT, run

CXX, NVCC = os.environ["CXX"], os.environ["NVCC"]
# The other three suit C++17, and hold no call.
HEADERS = sorted(
    {path.name for path in (ROOT / "include/rankmeter").glob("*.hpp")}
    - {"types.hpp", "preset.hpp", "progress.hpp"}
)


@pytest.fixture
def complaints(prefix, tmp_path):
    """The compiler's errors and warnings."""

    def of(code, *command, succeeds=False, name="code.cpp"):
        (tmp_path / name).write_text(code)
        command += f"-I{prefix}/include", "-c", name
        output = run(*command, cwd=tmp_path, succeeds=succeeds, LC_ALL="C")
        return re.findall(r"^\S+ (?:error|warning): (.*)", output, re.MULTILINE)

    return of


@pytest.mark.parametrize("headers", [*HEADERS, " ".join(HEADERS)])
def test_under_cpp17_there_is_one_error_and_it_names_the_remedies(complaints, headers):
    code = "".join(f"#include <rankmeter/{header}>\n" for header in headers.split())
    (error,) = complaints(code, CXX, "-std=c++17")
    assert "C++20" in error and "<rankmeter/rankmeter.h>" in error


def test_so_it_is_in_nvccs_default_dialect_and_cpp20_works_there(complaints):
    code = """#include <rankmeter/nccl.hpp>
        void write(rankmeter::Logger& log, const std::vector<float>& values) {
          log.write("a", rankmeter::host_view(values));
          log.write("b", rankmeter::host_view(std::span(values)));
        }"""
    (error,) = complaints(code, NVCC, name="code.cu")
    assert "C++20" in error
    assert complaints(code, NVCC, "-std=c++20", name="code.cu", succeeds=True) == []


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("-D_GLIBCXX_USE_CXX11_ABI=0", "This code has the old string ABI"),
        ("-DRANKMETER_OLD_STRING_ABI", "rankmeter was built with the old string ABI"),
        ("-D_GLIBCXX_DEBUG", "_GLIBCXX_DEBUG changes the layout"),
    ],
)
def test_code_with_other_strings_or_containers_is_refused(complaints, flag, reason):
    (error,) = complaints("#include <rankmeter/rankmeter.hpp>\n", CXX, "-std=c++20", flag)
    assert reason in error


def test_mpi_h_must_come_before_the_c_header(complaints):
    code = "#include <rankmeter/rankmeter.h>\nvoid* open(void) { return rankmeter_mpi(0); }"
    assert "NEEDS_MPI_H_TO_BE_INCLUDED_BEFORE" in complaints(code, CXX, "-x", "c")[0]


VIEWS = """#include <rankmeter/rankmeter.hpp>
using namespace rankmeter;
std::vector<float> losses();
View use(Logger& log, const std::vector<float>& named) { %s; }
"""


@pytest.mark.parametrize(
    "code",
    [
        'View kept = host_view(losses()); log.write("a", kept); return {}',
        'const auto kept = host_view(std::array{1, 2}); log.write("a", kept); return {}',
        "return host_view(losses())",
        "const std::vector<float> local = losses(); return host_view(local)",
    ],
)
def test_clang_warns_of_a_view_that_outlives_its_elements(complaints, code):
    (warning,) = complaints(VIEWS % code, "clang-19", "-std=c++20", succeeds=True)
    assert re.search(r"-Wdangling|-Wreturn-stack-address", warning)


@pytest.mark.parametrize("compiler", [CXX, "clang-19"])
def test_sound_uses_of_temporaries_draw_no_warning(complaints, compiler):
    code = """log.write("a", host_view(losses()));
        log.write({{"b", host_view(losses())}});
        log.image("c", host_view(losses()).with_shape({1, 1}), 1);
        const View part = host_view(std::span(named).first(1));
        const View shaped = host_view(named).with_shape({1});
        log.write("d", part, shaped);
        return host_view(named)"""
    assert complaints(VIEWS % code, compiler, "-std=c++20", "-Wall", "-Wextra", succeeds=True) == []
