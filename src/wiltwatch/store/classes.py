"""A survey's class names, as people have added to them and renamed them."""

from wiltwatch.store.survey import Survey


def class_names(survey: Survey) -> list[str]:
    """Return the model's classes, then those that people added, each under its latest name."""
    names = list(survey.settings.classes)
    for event in survey.in_force("class"):
        if (old := event.details.get("was")) in names:
            names[names.index(old)] = event.class_name
        else:
            names.append(event.class_name)
    return list(dict.fromkeys(names))
