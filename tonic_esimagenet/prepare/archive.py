"""Where the release is, and what its volumes must be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Archive:
    url: str  # {name} stands for a volume's file name
    md5_sums: dict[str, str]  # by volume, in order
    download_bytes: int
    unpacked_bytes: int


_MD5_SUMS = (
    "900bdd57b5641f7d81cd4620283fef76",
    "5982532009e863a8f4e18e793314c54b",
    "8f408c1f5a1d4604e48d0d062a8289a0",
    "5c5b5cf0a55954eb639964e3da510097",
    "51feb661b4c9fa87860b63e76b914673",
    "fcd007a2b17b7c13f338734c53f6db31",
    "d3e74b96d9c5df15714bbc3abcd329fc",
    "65b9cf7fa63e18d2e7d92ff45a42a5e5",
    "241c9a37a83ff9efd305fe46d012211e",
    "ceee96971008e30d0cdc34086c49fd75",
    "4fbfefbe6e48758fbb72427c81f119cf",
    "c8cc163be4e5f6451201dccbded4ec24",
    "08c9dff32f6b42c49ef7cd78e37c728e",
    "43aa157dc5bd5fcea81315a46e0322cf",
    "480a69b050f465ef01efcc44ae29f7df",
    "11abd24d92b93e7f85acd63abd4a18ab",
    "3891486a6862c63a325c5f16cd01fdd1",
    "cf8bb0525b514f411bca9d7c2d681f7c",
    "3766bc35572ccacc03f0f293c571d0ae",
    "bf73a5e338644122220e41da7b5630e6",
    "564de4a2609cbb0bb67ffa1bc51f2487",
    "60a9e52db1acadfccc9a9809073f0b04",
    "373b5484826d40d7ec35f0e1605cb6ea",
    "a50612e889b20f99cc7b2725dfd72e9e",
    "0802ccdeb0cff29237faf55164524101",
)

VALIDATION_URL = "https://cloud.tsinghua.edu.cn/f/5e32c9fdd8094f3994df/"
RELEASE = Archive(
    url="https://cloud.tsinghua.edu.cn/d/94873ab4ec2a4eb497b3/files/?p=%2F{name}&dl=1",
    md5_sums={f"ES-imagenet-0.18.part{n:02}.rar": md5 for n, md5 in enumerate(_MD5_SUMS, 1)},
    # The data is 103.2 GB and hardly compresses. Each of 1.3 million files wastes half a block.
    download_bytes=104 * 10**9,
    unpacked_bytes=106 * 10**9,
)
