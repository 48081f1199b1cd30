"""The exception for errors that a user can correct."""


class CourseError(Exception):
    """Its message names the cause and the remedy, so it is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # IPython shows these lines in place of the traceback.
