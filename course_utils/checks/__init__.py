"""The checking engine. The exercises themselves are in `course_lessons`."""

from .exercise import Case, Exercise, Mistake, Written
from .gradients import track_parameters
from .inputs import Draw, real_library_model, real_model, real_tokenizer, with_weights
from .questions import Question

__all__ = [
    "Case",
    "Draw",
    "Exercise",
    "Mistake",
    "Question",
    "Written",
    "real_library_model",
    "real_model",
    "real_tokenizer",
    "track_parameters",
    "with_weights",
]
