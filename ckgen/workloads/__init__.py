"""The GEMM and TRSM problems in users' logs and tables."""

from ckgen.workloads.notes import Note
from ckgen.workloads.problems import DOperand, GemmProblem, GroupedProblem, Problem, TrsmProblem
from ckgen.workloads.reader import Workload, read_workload

__all__ = ["DOperand", "GemmProblem", "GroupedProblem", "Note", "Problem", "TrsmProblem", "Workload", "read_workload"]
