"""Every limit on what a caller may send. docs/http.md lists them for users."""

MIB = 2**20

PICTURE_BYTES = 256 * MIB
PICTURE_PIXELS = 120_000_000
PICTURE_SIDE = 65_535
REQUEST_BYTES = 300 * MIB
TEXT_BYTES = 128 * MIB  # JSON is parsed in one go, while every other request waits
JSON_VALUES = 2_000_000
OBJECTS = 256
POINTS = 256

MODULE_BYTES = 8 * MIB
MODULE_REQUEST_BYTES = 4096 * MIB
EXAMPLES = 300
