"""What the functions that change a finished survey share."""

from wiltwatch.api.views import REPORT, write_views
from wiltwatch.files import staged_files
from wiltwatch.store.survey import Survey


def replace_views(survey: Survey) -> None:
    """Rewrite the views last thing in a transaction, so that a failure here changes nothing.

    The likeliest failure is a spreadsheet holding trees.csv open, so the report moves after it.
    """
    with staged_files(survey.path.parent, last=REPORT) as staged:
        write_views(survey, staged)
