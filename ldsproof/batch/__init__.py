"""Judges one problem, or whole libraries of them: on all cores, with a cache, in shards, or on Dask."""

from ldsproof.batch.cache import default_cache_folder
from ldsproof.batch.judge import ProofSettings, Verdict, build_layout, judge, judge_files
from ldsproof.batch.runner import Schedule
from ldsproof.batch.workers import usable_cores

__all__ = [
    "ProofSettings",
    "Schedule",
    "Verdict",
    "build_layout",
    "default_cache_folder",
    "judge",
    "judge_files",
    "usable_cores",
]
