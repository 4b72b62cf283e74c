"""A portable application's own Python, which every fix must then name, and what else only Windows' pastes show."""

from envdoctor.sources.paste.notes import Sheet

# ComfyUI's, and that of Forge and FramePack.
FOLDER = r"(?:python_embedd?ed|system\\{1,2}python)(?=\\)"
WHOLE_PATH = rf"""\b[A-Z]:\\[^:"'<>|?*\n]{{0,200}}?(?<=\\){FOLDER}"""


def read(sheet: Sheet) -> None:
    # Without the whole path, a command works from the application's folder.
    if match := sheet.first(WHOLE_PATH) or sheet.first(rf"\b{FOLDER}"):
        folder = match[0].replace("\\\\", "\\")
        sheet.add(match, "python.executable", ("" if ":" in folder else ".\\") + folder + "\\python.exe")
        sheet.add(match, "python.portable", True)
        sheet.add(match, "machine.os", "windows")
    # xformers prints the whole error, and goes on.
    sheet.mark("A matching Triton is not available", {"paste.triton_optional": True})
