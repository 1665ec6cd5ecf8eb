"""What ONEDNN_MAX_CPU_ISA switches off. OpenVINO and PyTorch obey it, but do not report it."""

import os


def limit() -> str:
    value = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    return "" if value in ("ALL", "DEFAULT") else value


def allows(*features: str) -> bool:
    """Whether there is no limit, or its name holds one of these, as AVX512_CORE_BF16 holds BF16."""
    return not limit() or any(feature in limit() for feature in (*features, "AMX", "AVX10"))
