"""What editors and shells do to a text file."""

SAVED_AS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "trailing-spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
    "blank-lines": lambda text: f"\n\n{text}\n\n".encode(),
}
