libreports_la_SOURCES += \
	src/push/answer.c \
	src/push/answer.h \
	src/push/backlog.c \
	src/push/backlog.h \
	src/push/delivery.c \
	src/push/delivery.h \
	src/push/labels.c \
	src/push/labels.h \
	src/push/libcurl.c \
	src/push/libcurl.h \
	src/push/position.c \
	src/push/position.h \
	src/push/profiles.c \
	src/push/profiles.h \
	src/push/pusher.c \
	src/push/pusher.h \
	src/push/receiver.c \
	src/push/receiver.h \
	src/push/stop.c \
	src/push/stop.h
