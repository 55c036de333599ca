"""Spells names in ASCII, for file formats that allow nothing else. Imports nothing heavy."""

import re
import unicodedata

LETTER_NAME = re.compile(r"(?:GREEK|LATIN) (SMALL|CAPITAL) LETTER (?:\w+ )*?(\w+)(?: WITH .*)?")


def transliterate(text: str) -> str:
    """α becomes alpha, é becomes e, and a letter of another script its code point, such as u8d2a."""
    return "".join(map(_spell_character, unicodedata.normalize("NFKD", text)))


def _spell_character(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    if character.isascii() or not character.isalnum():
        return character
    if match := LETTER_NAME.fullmatch(unicodedata.name(character, "")):
        name = match[2].lower().replace("lamda", "lambda")  # Unicode's spelling
        return name.capitalize() if match[1] == "CAPITAL" else name
    return f"u{ord(character):04x}"
