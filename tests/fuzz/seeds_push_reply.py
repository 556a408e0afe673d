import json

ERRORS = [("invalid_argument", "profile with labels '{}' is outside of ingestion window"),
          ("invalid_argument", "größe \x1b[2J " * 40),
          ("resource_exhausted", "Maximum active series limit exceeded (5000/5000)")]


def write_seeds(directory):
    for index, (code, message) in enumerate(ERRORS):
        (directory / f"error{index}").write_text(json.dumps({"code": code, "message": message}))
    (directory / "page").write_text("<html>\r\n<title>400 Bad Request</title>")
