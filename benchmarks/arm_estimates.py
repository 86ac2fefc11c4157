"""Estimates, by llvm-mca, of how busy CpuAcc's inner loops keep the multipliers of Arm cores.

    python benchmarks/arm_estimates.py [--mca llvm-mca-19] [--show PART_OF_A_LABEL]

These are not timings: llvm-mca takes every load to hit the first-level cache. A core's full rate is
what the same model gives for the loop's multiplications alone, made independent of each other.
To estimate another kernel, add a network that uses it to `ROWS` in tests/neon/assembly.py.
"""

import argparse
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

LISTER = Path(__file__).resolve().parents[1] / "tests" / "neon" / "assembly.py"
TRIPLE = "aarch64-unknown-linux-gnu"
# LLVM describes the Cortex-A76 with its model of the older Cortex-A57. The Neoverse N1, which is
# derived from the A76, has a model of its own.
CORES = {
    "cortex-a55": "+dotprod,+fullfp16",
    "cortex-a76": "+dotprod,+fullfp16",
    "neoverse-n1": "+dotprod,+fullfp16",
    "neoverse-v1": "+dotprod,+fullfp16,+i8mm,-sve",
}
MULTIPLICATION = re.compile(r"^\s(fmla|sdot|smmla|smlal2?|mla)\s+v\d+(.*)$", re.MULTILINE)
ITERATIONS = 200


def cycles(mca: str, core: str, code: str) -> float:
    """Of one iteration of a loop."""
    target = [f"-mtriple={TRIPLE}", f"-mcpu={core}", f"-mattr={CORES[core]}"]
    command = [mca, *target, f"-iterations={ITERATIONS}", "-all-views=false", "-summary-view"]
    report = subprocess.run(command, input=code, stdout=subprocess.PIPE, text=True, check=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", report.stdout)[0]) / ITERATIONS


def full_rate_cycles(mca: str, core: str, loop: str) -> float:
    """What the loop's multiplications would take with nothing else to do or wait for."""
    return sum(
        _multiplication_cycles(mca, core, name, re.sub(r"v\d+", "v15", re.sub(r"\[\d", "[0", rest)))
        for name, rest in MULTIPLICATION.findall(loop)
    )


@cache
def _multiplication_cycles(mca: str, core: str, name: str, operands: str) -> float:
    sums = [register for register in range(32) if register != 15]
    return cycles(mca, core, "\n".join(f"{name} v{x}{operands}" for x in sums)) / len(sums)


def main_loop(loops: list[str]) -> str:
    """The one that multiplies most. Winograd's transforms, which add floats, do not count."""
    sums = [loop for loop in loops if "sdot" in loop or not re.search("fadd|fsub", loop)] or loops
    return max(sums, key=lambda loop: len(MULTIPLICATION.findall(loop)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mca", default="llvm-mca-19", help="the program, of LLVM 19 or later")
    parser.add_argument("--cores", nargs="+", choices=CORES, default=list(CORES))
    parser.add_argument("--show", help="also print the loops of the rows with this in their label")
    arguments = parser.parse_args()
    rows: dict[str, list[str]] = {}
    for core in arguments.cores:
        listing = subprocess.check_output(
            [sys.executable, LISTER, TRIPLE, core, CORES[core], "specialised"]
        )
        for label, loops in json.loads(listing).items():
            loop = main_loop(loops)
            if arguments.show and arguments.show in label:
                print(f"{label} on {core}:\n{loop}\n")
            share = full_rate_cycles(arguments.mca, core, loop) / cycles(arguments.mca, core, loop)
            spills = ", spills" if re.search("Spill|Reload", loop) else ""
            rows.setdefault(label, []).append(f"{share:.0%}{spills}")
    table = [["Inner loop", *arguments.cores], ["---", *["---:"] * len(arguments.cores)]]
    table += [[label, *cells] for label, cells in rows.items()]
    print("\n".join(f"| {' | '.join(row)} |" for row in table))


if __name__ == "__main__":
    main()
