"""What CMake makes of toolkits, each played by a script in nvcc's place."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CUDA_MODULE = Path(__file__).resolve().parents[2] / "cmake" / "Cuda.cmake"

# Like nvcc, it finds its toolkit beside the name that it was called by. The layout is conda's.
NVCC = r"""#!/bin/sh
top=$(dirname "$0")/../targets/x
case $1 in
  --version) echo "Cuda compilation tools, release {version}, V{version}.1"; exit ;;
  --list-gpu-code) printf 'sm_%s\n' {cards}; exit ;;
  --dryrun) echo "#$ LIBRARIES=  \"-L$top/lib/stubs\" \"-L$top/lib\"" >&2; exit ;;
esac
while [ "$1" != -MF ]; do shift; done
printf 'probe.o : probe.cu' >"$2"
for header in cuda_runtime_api.h cublas_v2.h; do
  [ -f "$top/include/$header" ] || {{ echo "fatal error: $header: No such file" >&2; exit 1; }}
  printf ' \\\n    %s' "$(echo "$top/include/$header" | sed 's/ /\\ /g')" >>"$2"
done
"""


class Toolkits(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        (cls.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(host CXX)\n"
            f'include("{CUDA_MODULE}")\n'
            'message(STATUS "uses ${GPT2_CUDA_INCLUDE_DIR} and ${GPT2_CUDART}")\n'
        )
        (cls.folder / "cudart.cpp").write_text('extern "C" int cudaGetDeviceCount() { return 0; }')
        for command in (
            [os.getenv("CXX", "c++"), "-c", "cudart.cpp"],
            ["ar", "rcs", "cudart.a", "cudart.o"],
        ):
            subprocess.run(command, cwd=cls.folder, check=True)

    def install(self, version: str = "12.9", cards: str = "50 60 61 75 86 90") -> None:
        toolkit = self.folder / f"kit {self.id()}"
        self.nvcc = toolkit / "bin" / "nvcc"
        self.include = toolkit / "targets" / "x" / "include"
        self.cudart = toolkit / "targets" / "x" / "lib" / "libcudart_static.a"
        for folder in (self.nvcc.parent, self.include, self.cudart.parent):
            folder.mkdir(parents=True)
        self.nvcc.write_text(NVCC.format(version=version, cards=cards))
        self.nvcc.chmod(0o755)
        (self.include / "cuda_runtime_api.h").touch()
        (self.include / "cublas_v2.h").touch()
        shutil.copy(self.folder / "cudart.a", self.cudart)

    def configure(self, architectures: str = "", status: int = 0) -> str:
        done = subprocess.run(
            [
                os.getenv("GPT2_CMAKE", "cmake"),
                "-S",
                self.folder,
                "-B",
                self.folder / "build",
                f"-DGPT2_NVCC={self.nvcc}",
                f"-DGPT2_CUDA_ARCHITECTURES={architectures}",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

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


if __name__ == "__main__":
    unittest.main()
