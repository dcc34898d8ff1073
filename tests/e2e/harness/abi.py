"""libtopod's binary interface, as lines of text. client/lib/abi.txt has the released one.

After adding to topod.h, record the additions with `python3 -m harness.abi` in tests/e2e.
"""

import pathlib
import re
import subprocess
import sys
import tempfile

from .paths import ROOT

HEADER = ROOT / "client/lib/topod.h"
STORED = ROOT / "client/lib/abi.txt"


def _declarations(header):
    """Yields each fact of the header as its text, and the C expression of its number, if any."""
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    text = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text):
        yield f"size {name}", f"sizeof({name})"
        for member in body.split(";")[:-1]:
            word = re.search(r"(\w+)(\[\d+\])?$", member)[1]
            yield f"member {name}: {member.strip()}", f"offsetof({name}, {word})"
    for body in re.findall(r"typedef enum \{(.*?)\}", text):
        for name in re.findall(r"TOPOD_\w+", body):
            yield f"value {name}", name
    for start, parameters in re.findall(
        r"(?:TOPOD_API|typedef(?= \w+ \())\s([^;]*)\((.*?)\);", text
    ):
        yield f"function {start}({re.sub(r'(?<=[ *])[a-z_]+(?=,|$)', '', parameters)})", "0"


def describe(header=HEADER):
    """Each fact and its number: a struct's size, a member's offset, an enum's value."""
    facts = dict(_declarations(header))
    prints = "".join(f'printf("%zu\\n", (size_t){each});' for each in facts.values())
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {prints} }}'
    with tempfile.TemporaryDirectory() as folder:
        program = pathlib.Path(folder) / "describe"
        subprocess.run(["cc", "-xc", "-", "-o", program], input=source, text=True, check=True)
        numbers = subprocess.run([program], capture_output=True, check=True).stdout.split()
    return {
        re.sub(r" +([,)])", r"\1", fact): int(n) for fact, n in zip(facts, numbers, strict=True)
    }


def stored():
    pairs = (line.rsplit(" = ", 1) for line in STORED.read_text().splitlines())
    return {fact: int(number) for fact, number in pairs}


def breaks(old, new):
    """What would break a program that was built against `old`."""
    found = []
    for fact, number in old.items():
        may_grow = fact.startswith("size ") and fact != "size topod_error"
        if fact not in new or (new[fact] < number if may_grow else new[fact] != number):
            found.append(f"{fact} was {number}, and is {new.get(fact, 'gone')}")
    for fact in new.keys() - old.keys():
        # An old program's struct_size covers its padding, which holds anything.
        if (of := re.match(r"member (\w+)", fact)) and new[fact] < old.get(f"size {of[1]}", 0):
            found.append(f"{fact} lies inside the old struct")
    return found


if __name__ == "__main__":
    now = describe()
    if broken := breaks(stored(), now):
        sys.exit("\n".join(broken))
    STORED.write_text("".join(f"{fact} = {number}\n" for fact, number in now.items()))
