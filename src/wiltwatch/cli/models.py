"""`wiltwatch models`."""

from wiltwatch.cli.shared import JsonFlag, print_json, print_table


def models(json: JsonFlag = False) -> None:
    """List the bundled models, and the architectures and recipes to train.

    \b
    Example:
      wiltwatch models --json
    """
    from wiltwatch.api.models import list_models

    listing = list_models()
    if json:
        print_json(listing)
        return
    print_table(
        ("Bundled model", "Architecture", "Classes"),
        ((m["name"], m["architecture"], ", ".join(m["classes"])) for m in listing["models"]),
    )
    print()
    print_table(
        ("Architecture", "Task", "Parameters", ""),
        (
            (a["name"], a["task"], f"{a['parameters']:,}", a["summary"])
            for a in listing["architectures"]
        ),
    )
    print()
    print_table(
        ("Recipe", "Architecture"), ((r["name"], r["architecture"]) for r in listing["recipes"])
    )
