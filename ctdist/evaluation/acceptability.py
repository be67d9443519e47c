"""How well a model's scores of sentences agree with people's judgments."""

import math

import numpy as np

from ctdist.corpus.judgments import Judgments


def agreement(judgments: Judgments, scores: np.ndarray) -> dict[str, float]:
    """Labelled sentences need log odds. For pairs any score serves, and a tie counts as half right."""
    if judgments.paired:
        signs = np.sign(scores[0::2] - scores[1::2])
        return {
            "accuracy": float(50 + 50 * signs.mean()),
            "pairs": len(signs),
            "ties": int((signs == 0).sum()),
        }
    good, passed = np.array(judgments.good), scores > 0
    spread = math.sqrt(good.var() * passed.var())
    matthews = ((good & passed).mean() - good.mean() * passed.mean()) / spread if spread else 0.0
    return {
        "matthews": float(matthews),
        "accuracy": float(100 * (good == passed).mean()),
        "sentences": len(good),
    }


def describe(figures: dict[str, float]) -> str:
    if "pairs" in figures:
        return "accuracy {accuracy:.1f}% on {pairs:,} pairs, of which {ties:,} are tied".format(**figures)
    return "Matthews correlation {matthews:.3f}, accuracy {accuracy:.1f}% on {sentences:,} sentences".format(
        **figures
    )
