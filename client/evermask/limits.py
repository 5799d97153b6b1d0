"""Every limit on what a caller may send. docs/limits.md lists them for users."""

MIB = 2**20

PICTURE_BYTES = 256 * MIB
PICTURE_PIXELS = 120_000_000
PICTURE_SIDE = 65_535
REQUEST_BYTES = 300 * MIB
TEXT_BYTES = 128 * MIB  # JSON is parsed in one go, while every other request waits
JSON_VALUES = 2_000_000
REQUESTS = 256  # about pictures, at a time
WAITING_MIB = 1024  # of their files together
OBJECTS = 256
POINTS = 256

MODULE_BYTES = 8 * MIB
MODULE_REQUEST_BYTES = 4096 * MIB
EXAMPLES = 300

DATASET_BYTES = 16384 * MIB  # zipped or not
DATASET_FILES = 100_000
DATASET_PICTURES = 20_000
DATASET_OBJECTS = 10_000  # in one picture
ANNOTATION_BYTES = 256 * MIB
EPOCHS = 1000

VIDEO_BYTES = 65536 * MIB
VIDEO_FRAMES = 2_000_000
VIDEO_PIXELS = 40_000_000  # in one frame: more than 8K
MESSAGE_BYTES = 32 * MIB
CREDIT = 100_000
CONNECTIONS = 32
SESSIONS = 256  # tracks that one worker has open
DUE_TRACKS = 10_000  # detached, and not finished
TRACK_OBJECTS = 64
TRACK_EDITS = 10_000
LIVE_KEPT = 256  # frames behind the newest that can still be prompted
LIVE_BACKLOG = 512  # frames that wait to be tracked
