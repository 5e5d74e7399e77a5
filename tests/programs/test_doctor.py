"""Why CUDA does not start, with the real cudart and stand-ins for what the driver installs."""

from __future__ import annotations

import re
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from harness import BIN, ProgramTest

STAND_INS = BIN / "stand_ins"
CUDNN_PARTS = ("graph", "ops", "heuristic", "engines_precompiled", "engines_runtime_compiled")
MANUAL = Path(__file__).parents[2] / "docs" / "troubleshooting.md"


class DoctorTest(ProgramTest):
    program = BIN / "doctor"

    def command(self, program: str, *flags: object) -> list[str]:
        if program == "doctor":
            return [str(self.program), *map(str, flags)]
        return super().command(program, *flags)

    def report(self, **settings: object) -> Any:
        self.env.update({name: str(value) for name, value in settings.items()})
        return self.call("doctor", "--json").record

    def check(self, verdict: Any, reason: str, message: str, fix: str) -> None:
        self.assertEqual((verdict["usable"], verdict["reason"]), (False, reason), verdict)
        self.assertIn(message, verdict["message"])
        self.assertIn(fix, verdict["fix"])
        self.assertIn(f"`{reason}`", MANUAL.read_text())


class AnyMachine(DoctorTest):
    def test_the_cpu_path_is_the_one_that_an_engine_takes(self) -> None:
        cpu = self.report(GPT2_ISA="portable", CUDA_VISIBLE_DEVICES="")["cpu"]
        self.assertEqual((cpu["usable"], cpu["isa"]), (True, "portable"))
        self.assertGreater(cpu["cores"], 0)
        self.assertGreater(cpu["free_bytes"], 0)
        self.check(self.report(GPT2_ISA="mmx")["cpu"], "isa_unavailable", "mmx", "GPT2_ISA")

    def test_no_gpu_is_a_failure_only_when_one_is_required(self) -> None:
        cuda = self.report(CUDA_VISIBLE_DEVICES="")["cuda"]
        text = self.call("doctor").stdout.decode()
        for part in ("reason", "message", "fix"):
            self.assertIn(cuda[part], text)
        outcome = self.call("doctor", "--require-gpu", "--json", status=5)
        self.assertEqual(outcome.record["cuda"], cuda)

    def test_the_doctor_judges_one_card(self) -> None:
        for device in ("cpu", "cuda:0,1"):
            self.assertIn("--device", self.call("doctor", "--device", device, status=2).stderr)

    @unittest.skipUnless(shutil.which("readelf"), "needs readelf")
    def test_no_program_needs_an_nvidia_library_to_start(self) -> None:
        for program in ("generate", "score", "tokenize", "convert", "bench", "doctor"):
            section = subprocess.check_output(["readelf", "-d", BIN / program], text=True)
            needed = re.findall(r"\(NEEDED\).*\[(.*)\]", section)
            self.assertTrue(needed)
            self.assertEqual([n for n in needed if re.match("lib(cuda|cublas|cudnn|nv)", n)], [])


@unittest.skipUnless(STAND_INS.is_dir(), "needs a static build with CUDA, on Linux")
class StandInTest(DoctorTest):
    program = STAND_INS / "isolated_doctor"

    def setUp(self) -> None:
        super().setUp()
        self.env["STAND_INS"] = str(self.folder)

    def install(self, stand_in: str, name: str) -> str:
        return str(shutil.copy(STAND_INS / f"{stand_in}.so", self.folder / name))


class Driver(StandInTest):
    def install_driver(self, cards: int | None = None) -> str:
        if cards is not None:
            self.install("nvml", "libnvidia-ml.so.1")
            self.env["NVML_CARDS"] = str(cards)
        return self.install("driver", "libcuda.so.1")

    def test_a_build_without_cuda(self) -> None:
        self.program = STAND_INS / "cpu_only_doctor"
        report = self.report()
        self.check(report["cuda"], "built_without_cuda", "without CUDA", "CUDA 12.9 toolkit")
        self.assertEqual((report["cpu"]["usable"], report["gpus"]), (True, []))

    def test_no_driver(self) -> None:
        self.check(self.report()["cuda"], "no_driver", "no NVIDIA driver", "install")

    def test_a_damaged_driver_is_named(self) -> None:
        self.write("libcuda.so.1", b"damaged")
        self.check(self.report()["cuda"], "no_driver", "libcuda.so.1: file too short", "install")

    def test_a_driver_whose_kernel_module_is_not_loaded(self) -> None:
        self.install_driver(cards=0)
        self.check(self.report(NVML_STATUS=9)["cuda"], "no_driver", "kernel module", "reboot")

    def test_an_old_driver(self) -> None:
        file = self.install_driver(cards=1)
        cuda = self.report(DRIVER_VERSION=11040, DRIVER_STATUS=0)["cuda"]
        self.check(cuda, "driver_too_old", "up to 11.4", "update the driver to release 5")
        self.assertEqual((cuda["driver"]["version"], cuda["driver"]["file"]), ("11.4", file))
        self.assertEqual(cuda["nvml"]["version"], "580.65.06")

    def test_the_owner_of_a_k80_is_not_sent_to_update_its_driver(self) -> None:
        self.install_driver(cards=1)
        cuda = self.report(DRIVER_VERSION=11040, DRIVER_STATUS=0, NVML_CAPABILITY=37)["cuda"]
        self.check(cuda, "card_too_old", "sm_37", "--device cpu")
        self.assertIn("CUDA 11", cuda["fix"])

    def test_the_stub_library(self) -> None:
        file = self.install_driver()
        self.check(self.report(DRIVER_STATUS=34)["cuda"], "stub_library", file, "stubs folder")

    def test_a_library_and_a_module_of_different_releases(self) -> None:
        file = self.install_driver()
        for status in (803, 804):
            self.check(self.report(DRIVER_STATUS=status)["cuda"], "module_mismatch", file, "reboot")
        self.install_driver(cards=1)
        cuda = self.report(DRIVER_STATUS=100, NVML_STATUS=18)["cuda"]
        self.check(cuda, "module_mismatch", file, "reboot")

    def test_no_card(self) -> None:
        self.install_driver()
        self.check(self.report()["cuda"], "no_card", "finds no card", "nvidia-smi")
        self.install_driver(cards=0)
        self.assertEqual(self.report(CUDA_VISIBLE_DEVICES="0")["cuda"]["reason"], "no_card")

    def test_hidden_cards_are_listed(self) -> None:
        self.install_driver(cards=2)
        for mask in ("", "-1", "NoDevFiles"):
            report = self.report(CUDA_VISIBLE_DEVICES=mask)
            self.check(report["cuda"], "cards_hidden", f'="{mask}"', "unset")
            gpus = [(gpu["index"], gpu["smi_index"], gpu["reason"]) for gpu in report["gpus"]]
            self.assertEqual(gpus, [(None, 0, "cards_hidden"), (None, 1, "cards_hidden")])

    def test_the_mistyped_entry_is_named(self) -> None:
        self.install_driver(cards=2)
        # The last starts the UUIDs of both cards.
        for entry in ("cuda:0", "'0'", "2", "GPU-ffff", "GPU-5c1e"):
            cuda = self.report(CUDA_VISIBLE_DEVICES=f"{entry},1")["cuda"]
            self.check(cuda, "cards_mistyped", f'"{entry}" names no card', "nvidia-smi -L")
        cuda = self.report(CUDA_VISIBLE_DEVICES="1,1", DRIVER_STATUS=101)["cuda"]
        self.check(cuda, "cards_mistyped", "repeats", "nvidia-smi -L")

    def test_a_sound_list_that_shows_no_card_came_too_late(self) -> None:
        self.install_driver(cards=2)
        for mask in ("1", "GPU-5C1EB"):
            cuda = self.report(CUDA_VISIBLE_DEVICES=mask)["cuda"]
            self.check(cuda, "visibility_changed", "0 cards", "before the process starts")

    def test_busy_cards(self) -> None:
        self.install_driver()
        self.check(self.report(DRIVER_STATUS=46)["cuda"], "card_busy", "exclusive mode", "wait")

    def test_any_other_error_is_given_in_cuda_s_words(self) -> None:
        self.install_driver()
        cuda = self.report(DRIVER_STATUS=999)["cuda"]
        self.check(cuda, "cuda_error", "unknown error (error 999)", "reboot")

    def test_only_a_run_that_may_take_a_gpu_opens_the_driver(self) -> None:
        self.install_driver()
        self.env["LD_LIBRARY_PATH"] = f"{self.folder}:{self.env.get('LD_LIBRARY_PATH', '')}"
        for device, opens in (("cpu", False), ("auto", True)):
            stderr = self.call("generate", "--device", device, "--max-tokens", 2).stderr
            self.assertEqual("the driver was opened" in stderr, opens, stderr)


class Libraries(StandInTest):
    def setUp(self) -> None:
        super().setUp()
        self.major = int(self.report()["cuda"]["runtime"]["version"].split(".")[0])
        self.env.update(CUBLAS_MAJOR=str(self.major), CUDNN_CUDA=str(self.major))

    def library(self, name: str, **settings: object) -> Any:
        return self.report(**settings)["cuda"][name]

    def install_cudnn(self) -> str:
        for part in CUDNN_PARTS:
            self.install("versions", f"libcudnn_{part}.so.9")
        return self.install("versions", "libcudnn.so.9")

    def test_versions_and_files_are_those_loaded(self) -> None:
        files = [self.install("versions", f"libcublas.so.{self.major}"), self.install_cudnn()]
        for name, major, file in zip(("cublas", "cudnn"), (self.major, 9), files, strict=True):
            found = self.library(name)
            self.assertIn(found["reason"], ("ok", f"built_without_{name}"))
            self.assertEqual((found["version"], found["file"]), (f"{major}.1.2", file))

    def test_missing_libraries(self) -> None:
        self.check(self.library("cublas"), "cublas_missing", "libcublas.so", f"cuBLAS {self.major}")
        self.check(self.library("cudnn"), "cudnn_missing", "libcudnn.so.9", "leave out --cudnn")

    def test_each_missing_part_of_cudnn_is_named(self) -> None:
        for part in CUDNN_PARTS:
            self.install_cudnn()
            (self.folder / f"libcudnn_{part}.so.9").unlink()
            self.check(self.library("cudnn"), "cudnn_missing", f"libcudnn_{part}.so.9", "install")

    def test_other_major_versions(self) -> None:
        file = self.install("versions", f"libcublas.so.{self.major - 1}")
        self.check(self.library("cublas"), "cublas_version", file, f"cuBLAS {self.major}")
        file = self.install("versions", "libcudnn.so.8")
        self.check(self.library("cudnn"), "cudnn_version", file, "cuDNN 9")

    def test_other_major_versions_under_the_right_name(self) -> None:
        self.install("versions", f"libcublas.so.{self.major}")
        self.install_cudnn()
        self.check(self.library("cublas", CUBLAS_MAJOR=11), "cublas_version", "11.1.2", "install")
        self.check(self.library("cudnn", CUDNN_CUDA=11), "cudnn_version", "for CUDA 11", "install")
        self.check(self.library("cudnn", CUDNN_MAJOR=8), "cudnn_version", "8.1.2", "install")
