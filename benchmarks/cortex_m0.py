"""Links C code for a Cortex-M0, and runs it in the Unicorn emulator."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from unicorn import UC_ARCH_ARM, UC_HOOK_CODE, UC_MODE_MCLASS, UC_MODE_THUMB, Uc, arm_const

FLAGS = "-Os -mcpu=cortex-m0 -mthumb -ffunction-sections -fdata-sections -nostartfiles --specs=nano.specs -w"
MEMORY_SIZE = 2**20
RETURN_ADDRESS, INPUT_ADDRESS, OUTPUT_ADDRESS = 0x100, 0xE0000, 0xF0000
COUNTED_ROW_COUNT = 10  # counting calls Python for every instruction


@dataclass(frozen=True)
class Program:
    """Its entry point is `void run(const T *inputs, U *outputs)`."""

    entry: int
    segments: list[tuple[int, bytes]]

    @property
    def flash_bytes(self) -> int:
        return sum(len(content) for _, content in self.segments)

    def run(self, rows: np.ndarray, dtype: type, output_count: int = 1) -> np.ndarray:
        """Return the outputs (row_count, output_count) of `dtype` for each of `rows`."""
        emulator, size = self._start_emulator(), output_count * np.dtype(dtype).itemsize
        content = bytearray()
        for row in rows:
            self._call(emulator, row)
            content += emulator.mem_read(OUTPUT_ADDRESS, size)
        return np.frombuffer(content, dtype).reshape(len(rows), output_count)

    def count_instructions(self, rows: np.ndarray) -> float:
        """Return the mean number of instructions in a call, over evenly spaced `rows`."""
        emulator, addresses = self._start_emulator(), []
        emulator.hook_add(UC_HOOK_CODE, lambda _, address, *rest: addresses.append(address))
        for index in np.linspace(0, len(rows) - 1, COUNTED_ROW_COUNT).astype(int):
            self._call(emulator, rows[index])
        return len(addresses) / COUNTED_ROW_COUNT

    def _start_emulator(self) -> Uc:
        emulator = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS)
        emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
        emulator.mem_map(0, MEMORY_SIZE)
        for address, content in self.segments:
            emulator.mem_write(address, content)
        return emulator

    def _call(self, emulator: Uc, row: np.ndarray) -> None:
        emulator.mem_write(INPUT_ADDRESS, row.tobytes())
        emulator.reg_write(arm_const.UC_ARM_REG_R0, INPUT_ADDRESS)
        emulator.reg_write(arm_const.UC_ARM_REG_R1, OUTPUT_ADDRESS)
        emulator.reg_write(arm_const.UC_ARM_REG_SP, MEMORY_SIZE)
        emulator.reg_write(arm_const.UC_ARM_REG_LR, RETURN_ADDRESS | 1)
        emulator.emu_start(self.entry, RETURN_ADDRESS)


def link_program(source: str, *arguments: str) -> Program:
    """Link `source` with the library routines that it calls. `arguments` go to the compiler."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "program")
        command = ["arm-none-eabi-gcc", *FLAGS.split(), *arguments, "-Wl,--gc-sections,-e,run", "-xc", "-"]
        subprocess.run([*command, "-lm", "-o", path], input=source.encode(), check=True)
        with path.open("rb") as file:
            elf = ELFFile(file)
            sections = [
                each for each in elf.iter_sections("SHT_PROGBITS") if each["sh_flags"] & 2
            ]  # allocated
            return Program(elf["e_entry"], [(each["sh_addr"], each.data()) for each in sections])
