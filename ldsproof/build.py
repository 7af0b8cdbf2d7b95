"""From a problem to a kernel that has been proved: its files, and a run of it on the emulator."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ldsproof import __version__
from ldsproof.asm import llvm
from ldsproof.emit import Kernel, contract_document, launch_document
from ldsproof.emit.launch import stride_formulas
from ldsproof.inputs import Declined, Problem
from ldsproof.launcher.folder import ASSEMBLY, CODE_OBJECT, CONTRACT, LAUNCH, PROOF, checksum, checksums
from ldsproof.model.layout import Layout
from ldsproof.pipeline import ProofSettings, Verdict, refusal
from ldsproof.status import Status, TrueIfItHolds
from ldsproof.support.files import protect_inputs, write_folder
from ldsproof.support.saving import json_text
from ldsproof.support.validation import in_file

if TYPE_CHECKING:
    from ldsproof.audit import Audit

HOST_PROGRAM = "host.cpp"


@dataclass(frozen=True)
class Request:
    """One launch: D = alpha * A * B + beta * C. Without a size, two tiles by two and four iterations."""

    size: tuple[int, int, int] | None = None
    batch: int = 1
    alpha: float = 1.0
    beta: float = 0.0


@dataclass(frozen=True)
class Build(TrueIfItHolds):
    """There is a `kernel` only if everything is proved."""

    problem: Problem
    verdict: Verdict
    layout: Layout
    kernel: Kernel | None
    files: tuple[str, ...] = ()  # the names of those that were written

    @property
    def status(self) -> Status:
        return self.verdict.status

    def size(self, request: Request) -> tuple[int, int, int]:
        assert self.kernel, "only a proved kernel can be launched"
        product = self.kernel.gemm.product
        return request.size or (2 * product.extent[0], 2 * product.extent[1], 4 * product.depth)

    def launch(self, request: Request) -> dict[str, Any]:
        assert self.kernel, "only a proved kernel can be launched"
        with in_file(self.problem.id):
            return launch_document(
                self.kernel, self.size(request), request.batch, request.alpha, request.beta
            )

    def proof(self) -> dict[str, Any]:
        """The verdict, and the kernel that it is about."""
        document = {
            "ldsproof": __version__,
            **self.verdict.to_json(),
            "left_out": list(self.problem.left_out),
        }
        if self.kernel:
            kernel = self.kernel
            document |= {
                "kernel": kernel.name,
                "sha256": checksum(kernel.text),
                "counts": asdict(kernel.counts),
            }
        return document


def build(problem: Problem, settings: ProofSettings | None = None) -> Build:
    """Prove the layout, emit its kernel, and prove that."""
    job = replace(settings or ProofSettings(), kernel=True).job(problem)
    if isinstance(job, Declined):
        raise refusal(problem, job)
    with in_file(problem.id):
        proof = job.prove()
    kernel = proof.kernel if proof.report.status is Status.PROVED else None
    return Build(problem, Verdict.of(problem, proof.report), proof.layout, kernel)


def write_build(
    built: Build,
    folder: Path | str,
    request: Request,
    host: bool = False,
    others: Mapping[str, str] | None = None,
) -> list[str]:
    """Write a proved kernel's files and give their names. Without an LLVM there is no code object."""
    launch = built.launch(request)
    assert built.kernel
    files: dict[str, str | bytes] = {ASSEMBLY: built.kernel.text, **(others or {})}
    with suppress(llvm.ToolchainMissing):
        files[CODE_OBJECT] = llvm.assemble(built.kernel.text, built.layout.target.name)
    contract = contract_document(built.kernel)
    if host:
        from ldsproof.host import host_program
        from ldsproof.launcher.terms import Terms

        usual = built.size(request), request.batch, request.alpha, request.beta
        files[HOST_PROGRAM] = host_program(Terms(contract), stride_formulas(built.kernel), *usual)
    files |= {LAUNCH: json_text(launch), CONTRACT: json_text(contract)}
    files[PROOF] = json_text(built.proof() | {"checksums": checksums(files)})
    protect_inputs([built.problem.file], [Path(folder, name) for name in (*files, CODE_OBJECT)])
    write_folder(folder, files, stale=(CODE_OBJECT,))
    return list(files)


def run_build(built: Build, request: Request) -> Audit:
    """Run a proved kernel on the emulator, and compare with NumPy."""
    from ldsproof.audit import audit, parse_launch

    launch = parse_launch(built.launch(request), built.problem.id)
    assert built.kernel
    return audit(built.kernel.text, launch)
