"""`nvcc -V`."""

from envdoctor.sources.paste.notes import CUDA, Sheet, Trust


def read(sheet: Sheet) -> None:
    sheet.take("toolkit.nvcc", "Cuda compilation tools, release " + CUDA)
    sheet.take("toolkit.nvcc", "Build cuda_" + CUDA)
    sheet.at(Trust.GUESSED).take("toolkit.nvcc", r"cuda-" + CUDA + "/bin/nvcc")
    sheet.at(Trust.GUESSED).take("toolkit.nvcc", r"CUDA[\\/]{1,2}v" + CUDA + r"[\\/]{1,2}bin[\\/]{1,2}nvcc")
