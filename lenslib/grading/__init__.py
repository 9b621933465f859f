"""After a search: grade its candidates, fine-tune the finder on the grades, and estimate what was missed."""

from lenslib.grading.consensus import agreement, consensus, export, mock_completeness
from lenslib.grading.fine_tuning import fine_tune
from lenslib.grading.follow_up import forecast
from lenslib.grading.grade_files import folder_beside, record_grades
from lenslib.grading.selection import completeness, completeness_figure, selection_function
from lenslib.grading.widget import gallery, grade, is_attended

__all__ = [
    "agreement",
    "completeness",
    "completeness_figure",
    "consensus",
    "export",
    "fine_tune",
    "folder_beside",
    "forecast",
    "gallery",
    "grade",
    "is_attended",
    "mock_completeness",
    "record_grades",
    "selection_function",
]
