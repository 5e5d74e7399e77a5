"""What CMake and ./run make of toolkits and cards, played by scripts named nvcc and nvidia-smi."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CMAKE = os.getenv("GPT2_CMAKE", "cmake")
CUDA_12 = "50 60 61 75 86 90"
CUDA_13 = "75 86 90 120"
GET_CUDA_12 = r"to use the card, .*run: \S+ create --yes --prefix ~/cuda-12\.9 .*cuda-version=12\.9"

PROJECT = f"""cmake_minimum_required(VERSION 3.22)
project(host CXX)
set(GPT2_CUDA_SEARCH_PATH ~/cuda-* CACHE STRING "")
set(GPT2_CUDNN OFF CACHE BOOL "")
include("{ROOT}/cmake/Cuda.cmake")
message(STATUS "uses ${{GPT2_CUDA_INCLUDE_DIR}} and ${{GPT2_CUDART}}")
message(STATUS "runs ${{gpt2_nvcc_command}}")
add_custom_target(doctor)
"""

# Like nvcc, it finds its toolkit beside the name that it was called by. The layout is conda's.
NVCC = r"""#!/bin/sh
top=$(dirname "$0")/../targets/x
case $1 in
  --version) echo "Cuda compilation tools, release {version}, V{version}.1"; exit ;;
  --list-gpu-code) printf 'sm_%s\n' {cards}; exit ;;
  --dryrun) echo "#$ LIBRARIES=  \"-L$top/lib/stubs\" \"-L$top/lib\"" >&2; exit ;;
esac
{objection}
while [ "$1" != -MF ]; do shift; done
printf 'probe.o : probe.cu' >"$2"
for header in cuda_runtime_api.h cublas_v2.h; do
  [ -f "$top/include/$header" ] || {{ echo "fatal error: $header: No such file" >&2; exit 1; }}
  printf ' \\\n    %s' "$(echo "$top/include/$header" | sed 's/ /\\ /g')" >>"$2"
done
"""
REFUSES_OUR_COMPILER = """case $2 in *g++-13) ;; *)
  echo "#error -- unsupported GNU version! gcc versions later than 13 are not supported!"; exit 1
esac"""
CLASHES_WITH_GLIBC = """case $* in *cmake/glibc*) ;; *)
  echo "/usr/include/bits/mathcalls.h(79): error: exception specification is incompatible"; exit 2
esac"""


def write_script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Toolkits(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        (cls.folder / "CMakeLists.txt").write_text(PROJECT)
        (cls.folder / "cudart.cpp").write_text('extern "C" int cudaGetDeviceCount() { return 0; }')
        for command in (
            [os.getenv("CXX", "c++"), "-c", "cudart.cpp"],
            ["ar", "rcs", "cudart.a", "cudart.o"],
        ):
            subprocess.run(command, cwd=cls.folder, check=True)
        # The tests' PATH has this machine's programs, but for those that they play themselves.
        (cls.folder / "tools").mkdir()
        for folder in map(Path, os.get_exec_path()):
            for program in folder.absolute().glob("*") if os.access(folder, os.R_OK) else ():
                link = cls.folder / "tools" / program.name
                if not link.is_symlink() and not re.match(r"nvcc|nvidia-smi|g\+\+-", link.name):
                    link.symlink_to(program)

    def setUp(self) -> None:
        self.home = self.folder / f"home {self.id()}"
        self.plug_in()

    def plug_in(self, *cards: str, driver: str = "580.65.06") -> None:
        lines = "".join(f"echo {card}, {driver}\n" for card in cards)
        failure = "echo 'NVIDIA-SMI has failed'; exit 9"
        write_script(self.home / "bin" / "nvidia-smi", f"#!/bin/sh\n{lines or failure}")

    def install(self, version: str = "12.9", cards: str = CUDA_12, objection: str = "") -> None:
        toolkit = self.home / f"cuda-{version}"
        self.nvcc = toolkit / "bin" / "nvcc"
        self.include = toolkit / "targets" / "x" / "include"
        self.cudart = toolkit / "targets" / "x" / "lib" / "libcudart_static.a"
        write_script(self.nvcc, NVCC.format(version=version, cards=cards, objection=objection))
        for folder in (self.include, self.cudart.parent):
            folder.mkdir(parents=True)
        (self.include / "cuda_runtime_api.h").touch()
        (self.include / "cublas_v2.h").touch()
        shutil.copy(self.folder / "cudart.a", self.cudart)

    def call(self, *command: str | Path, status: int = 0) -> str:
        kept = {name: value for name, value in os.environ.items() if "CUDA" not in name.upper()}
        path = f"{self.home}/bin:{self.folder}/tools"
        done = subprocess.run(
            command,
            env={**kept, "HOME": str(self.home), "PATH": path, "CMAKE_PREFIX_PATH": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

    def cmake(self, architectures: str, *flags: str, status: int = 0) -> str:
        folders = ("-S", self.folder, "-B", self.folder / "build")
        chosen = f"-DGPT2_CUDA_ARCHITECTURES={architectures}"
        return self.call(CMAKE, *folders, "-UGPT2_NVCC", chosen, *flags, status=status)

    def configure(self, architectures: str = "", status: int = 0) -> str:
        return self.cmake(architectures, f"-DGPT2_NVCC={self.nvcc}", status=status)

    def test_a_link_to_nvcc_leads_to_its_toolkit(self) -> None:
        self.install()
        link = self.folder / "nvcc"
        link.symlink_to(self.nvcc)
        self.nvcc = link
        output = self.configure()
        self.assertIn("CUDA 12.9 (sm 60, 61, 75, 90)", output)
        self.assertIn(f"uses {self.include} and {self.cudart}\n", output)
        self.assertIn("building without cuDNN: ", output)

    def test_cuda_11_is_too_old(self) -> None:
        self.install(version="11.8")
        self.assertRegex(self.configure(), "for the CPU: .* is CUDA 11.8, .* needs CUDA 12")

    def test_an_nvcc_that_is_gone(self) -> None:
        self.install()
        self.nvcc.unlink()
        self.assertRegex(self.configure(), "for the CPU: .*nvcc does not run")

    def test_a_missing_header_is_named_and_its_return_noticed(self) -> None:
        self.install()
        (self.include / "cublas_v2.h").unlink()
        self.assertRegex(self.configure(), "for the CPU: .*cublas_v2.h: No such file")
        (self.include / "cublas_v2.h").touch()
        self.assertIn("for the CPU and CUDA 12.9", self.configure())

    def test_no_other_toolkit_lends_its_runtime(self) -> None:
        self.install()
        self.cudart.unlink()
        self.assertRegex(self.configure(), "for the CPU: .* lacks the library cudart_static")

    def test_a_runtime_that_does_not_link(self) -> None:
        self.install()
        self.cudart.write_text("!<arch>\n")
        self.assertRegex(self.configure(), "for the CPU: .* cannot link with ")

    def test_a_card_that_the_toolkit_lacks_is_an_error(self) -> None:
        self.install(version="13.0", cards="75 90")
        self.assertIn("holds 61, and CUDA 13.0 knows only 75;90", self.configure("61;75", status=1))

    def test_a_native_build_is_for_the_cards_found_or_else_for_one(self) -> None:
        self.install()
        for cards, built in (
            ((), "75"),
            (("3.7",), "75"),
            (("8.6", "6.1", "8.6"), "61, 86"),
            (("8.9",), "86"),
            (("12.0",), "90"),
        ):
            self.plug_in(*cards)
            output = self.cmake("native")
            self.assertIn(f"CUDA 12.9 (sm {built})", output)
            self.assertNotIn("to use the card", output)

    def test_the_toolkit_is_one_that_serves_the_card_and_its_driver(self) -> None:
        self.install()
        self.install("13.0", CUDA_13)
        for card, driver, version in (
            ("8.6", "580.65.06", "13.0"),
            ("6.1", "580.65.06", "12.9"),
            ("8.6", "550.54", "12.9"),
        ):
            self.plug_in(card, driver=driver)
            self.assertIn(f"CUDA {version} (sm {card.replace('.', '')})", self.cmake("native"))

    def test_a_broken_toolkit_yields_to_one_that_works(self) -> None:
        self.install()
        self.install("13.0", CUDA_13)
        self.cudart.unlink()
        self.assertIn("CUDA 12.9 (sm 60, 61, 75, 90)", self.cmake(""))

    def test_a_card_that_no_toolkit_serves_gets_the_command_for_one(self) -> None:
        self.assertNotIn("to use the card", self.cmake("native"))
        self.plug_in("6.1")
        self.assertRegex(self.cmake("native"), "no CUDA toolkit .*\n.*" + GET_CUDA_12)
        self.install("13.0", CUDA_13)
        self.assertRegex(self.cmake("native"), "13.0 cannot compile for .*sm_61\n.*" + GET_CUDA_12)
        self.plug_in("7.5", driver="510.47")
        self.assertIn("update the driver from 510.47 to 525", self.cmake("native"))

    def test_a_host_compiler_that_nvcc_accepts_is_named_and_then_taken(self) -> None:
        self.install(objection=REFUSES_OUR_COMPILER)
        self.install("13.0", CUDA_13)
        self.plug_in("6.1")
        write_script(self.home / "bin" / "apt-get", "")
        write_script(self.home / "bin" / "g++-15", "")
        self.assertIn("run: sudo apt-get install g++-13\n", self.cmake("native"))
        write_script(self.home / "bin" / "g++-13", "")
        output = self.cmake("native")
        self.assertIn("CUDA 12.9 (sm 61)", output)
        self.assertIn(f"-ccbin;{self.home}/bin/g++-13;", output)

    def test_a_toolkit_older_than_glibc_is_shielded_from_it(self) -> None:
        self.install(objection=CLASHES_WITH_GLIBC)
        self.assertIn(f";-I{ROOT}/cmake/glibc;", self.configure())

    def test_run_notices_a_new_toolkit_and_a_new_card(self) -> None:
        if not shutil.which("ninja"):
            self.skipTest("./run needs Ninja")
        checkout = self.home / "checkout"
        shutil.copytree(ROOT / "scripts", checkout / "scripts")
        for file in (ROOT / "run", ROOT / "CMakePresets.json", self.folder / "CMakeLists.txt"):
            shutil.copy(file, checkout)
        (checkout / "scripts" / "packages.sh").write_text("install_missing() { :; }")
        write_script(checkout / "build" / "bin" / "doctor", "#!/bin/sh\n")
        doctor = (checkout / "run", "doctor")

        self.assertIn("for the CPU: no CUDA toolkit", self.call(*doctor))
        self.assertEqual(self.call(*doctor), "")
        self.install("13.0", CUDA_13)
        self.assertIn("CUDA 13.0 (sm 75)", self.call(*doctor))
        self.plug_in("6.1")
        self.assertRegex(self.call(*doctor), GET_CUDA_12)
        self.install()
        self.assertIn("CUDA 12.9 (sm 61)", self.call(*doctor))
        # The manual's commands for a package, in the same folder.
        by_hand = self.call(CMAKE, "-S", checkout, "-B", checkout / "build")
        self.assertIn("CUDA 13.0 (sm 75, 90, 120)", by_hand)


if __name__ == "__main__":
    unittest.main()
