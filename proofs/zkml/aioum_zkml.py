"""Sets up, proves and verifies a small ONNX model with ezkl.

`prove` and `verify` are run by aioum. They read one JSON value and write one, with numbers in the
model's fixed point.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ezkl

# The order of BN254's scalar field. ezkl writes its elements as little-endian hex.
ORDER = 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001


def to_element(number: int) -> str:
    return (number % ORDER).to_bytes(32, "little").hex()


def from_element(element: str) -> int:
    number = int.from_bytes(bytes.fromhex(element), "little")
    return number - ORDER if number > ORDER // 2 else number


def setup(model: Path, folder: Path, srs: Path, logrows: int, scale: int) -> str:
    options = ezkl.PyRunArgs()
    options.input_visibility = options.output_visibility = "public"
    options.param_visibility = "fixed"
    options.input_scale = options.param_scale = scale
    options.logrows = logrows
    settings, circuit = folder / "settings.json", folder / "circuit"
    # A second setup would have another commitment than the listing's.
    folder.mkdir(parents=True)
    try:
        shutil.copyfile(srs, folder / "srs")
        ezkl.gen_settings(model, settings, py_run_args=options)
        ezkl.compile_circuit(model, circuit, settings)
        ezkl.setup(circuit, folder / "verifying.key", folder / "proving.key", srs_path=srs)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return str(folder)


def prove(folder: Path, fixed_input: list[int], scratch: Path) -> dict[str, Any]:
    [scale] = json.loads((folder / "settings.json").read_bytes())["model_input_scales"]
    data, witness, proof = (scratch / name for name in ("input", "witness", "proof"))
    data.write_text(json.dumps({"input_data": [[number / 2**scale for number in fixed_input]]}))
    ezkl.gen_witness(str(data), folder / "circuit", witness)
    ezkl.prove(witness, folder / "circuit", folder / "proving.key", proof, srs_path=folder / "srs")
    # ezkl makes a proof that fails, and no error, for values beyond the circuit's range.
    if not accepts(proof, folder / "settings.json", folder / "verifying.key", folder / "srs"):
        raise ValueError("the model's values for this input are beyond the circuit's range")
    made = json.loads(proof.read_bytes())
    instances = [from_element(element) for element in made["instances"][0]]
    if instances[: len(fixed_input)] != fixed_input:
        raise ValueError("the model cannot take this input exactly")
    return {"output": instances[len(fixed_input) :], "snark": made["hex_proof"]}


def verify(claim: dict[str, Any], srs: Path, scratch: Path) -> bool:
    srs.stat()
    circuit, snark = claim["proof"]["circuit"], claim["proof"]["snark"]
    proof, settings, key = (scratch / name for name in ("proof", "settings", "key"))
    instances = [[to_element(number) for number in claim["instances"]]]
    proof.write_text(json.dumps({"instances": instances, "proof": list(from_hex(snark))}))
    settings.write_text(circuit["settings"], encoding="utf-8")
    key.write_bytes(from_hex(circuit["verifyingKey"]))
    return accepts(proof, settings, key, srs)


def accepts(proof: Path, settings: Path, key: Path, srs: Path) -> bool:
    try:
        return ezkl.verify(proof, settings, key, srs_path=srs, reduced_srs=False) is True
    except RuntimeError:
        return False


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    setting_up = commands.add_parser("setup", help="write a model's circuit and keys to a folder")
    setting_up.add_argument("model", type=Path, help="an ONNX file with one input and one output")
    setting_up.add_argument("folder", type=Path, help="a folder that does not exist yet")
    setting_up.add_argument("--logrows", type=int, default=15, help="the circuit has 2^N rows")
    setting_up.add_argument("--scale", type=int, default=7, help="numbers are rounded to 1/2^N")
    commands.add_parser("prove").add_argument("folder", type=Path)
    for command in setting_up, commands.add_parser("verify"):
        command.add_argument("--srs", type=Path, required=True, help="a KZG reference string")
    return parser.parse_args()


def run(given: argparse.Namespace, scratch: Path) -> object:
    if given.command == "setup":
        return setup(given.model, given.folder, given.srs, given.logrows, given.scale)
    if given.command == "prove":
        return prove(given.folder, json.load(sys.stdin)["input"], scratch)
    return verify(json.load(sys.stdin), given.srs, scratch)


def main() -> None:
    given = parse_arguments()
    # ezkl logs to standard output, which is kept for the answer.
    with os.fdopen(os.dup(1), "w") as answer, TemporaryDirectory() as scratch:
        os.dup2(2, 1)
        try:
            print(json.dumps(run(given, Path(scratch))), file=answer)
        except (OSError, RuntimeError, ValueError) as error:
            sys.exit(" ".join(str(error).split()))
