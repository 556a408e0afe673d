libcore_la_SOURCES += \
	src/output/snapshots/decode.c \
	src/output/snapshots/decode.h \
	src/output/snapshots/encode.c \
	src/output/snapshots/json.c \
	src/output/snapshots/json.h \
	src/output/snapshots/listing.c \
	src/output/snapshots/listing.h \
	src/output/snapshots/load.c \
	src/output/snapshots/packed.c \
	src/output/snapshots/packed.h \
	src/output/snapshots/publish.c \
	src/output/snapshots/rows.c \
	src/output/snapshots/rows.h \
	src/output/snapshots/snapshot.h \
	src/output/snapshots/store.c \
	src/output/snapshots/store.h \
	src/output/snapshots/tables.c \
	src/output/snapshots/tables.h \
	src/output/snapshots/vocabulary.c \
	src/output/snapshots/vocabulary.h \
	src/output/snapshots/writer.c \
	src/output/snapshots/writer.h

libreports_la_SOURCES += \
	src/output/snapshots/reader.c \
	src/output/snapshots/reader.h

UNIT_TESTS += tests/unit/test_snapshot_directory
UNIT_TESTS += tests/unit/test_snapshot_file
