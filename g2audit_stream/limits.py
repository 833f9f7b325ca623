"""The stated limits on input. docs/operators/failures.md lists them for users."""

MESSAGE_BYTES = 16 * 2**20
# Of one of Kafka's compressed record batches, unpacked.
RECORD_BATCH_BYTES = 64 * 2**20
REQUEST_BYTES = 32 * 2**20
# Of all the requests that one process holds while they wait for a commit.
PENDING_BYTES = 2 * REQUEST_BYTES
UPLOAD_SECONDS = 60
NESTING = 64
# Each JSON object or array counts for this much of MESSAGE_BYTES. No record is shorter, and `{}`
# takes far more memory than its text.
BYTES_PER_OBJECT = 16
# Of a data source, a record id, an entity id or a match key, in UTF-8.
ID_BYTES = 1024
AUDIT_NAME_CHARACTERS = 64
ATTRIBUTES = 20
ATTRIBUTE_NAME_CHARACTERS = 100
# Of one value. The rest is cut.
ATTRIBUTE_CHARACTERS = 1000
LINK_CHARACTERS = 1000
# For scores by source pair, whose work grows with the square of this.
PAIRED_SOURCES = 100
RUN_NAME_CHARACTERS = 100
SAMPLE_RECORDS = 200_000
LABELS = 1_000_000  # distinct pairs
# In one file of wrong pairs, and of each entity unless more are asked for.
WRONG_PAIRS = 20_000_000
PAIRS_PER_ENTITY = 1000
# A compressed file may unpack to this, plus so many times its own size.
UNPACKED_BYTES = 32 * 2**20
UNPACKED_RATIO = 200
# What each value of a Parquet or Arrow file counts for at least, about as it would in a CSV.
CELL_BYTES = 4
# A sheet may span this many cells, plus so many for each that is filled.
SHEET_CELLS = 2**22
SHEET_RATIO = 50

# Of an audit whose report or id map a worker writes. The commands take any size.
DOWNLOAD_RECORDS = 300_000

# A worker that stops waits this long for open requests, and again for its last snapshot.
DRAIN_SECONDS = 4

# What work on a whole file or audit may take. A setting changes it, for the whole process.
memory_bytes = 10**9
memory_is_set = False
