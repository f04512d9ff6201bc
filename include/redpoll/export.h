#ifndef REDPOLL_EXPORT_H
#define REDPOLL_EXPORT_H

/* Marks what libredpoll.so exports. Everything else is hidden. */
#define REDPOLL_API __attribute__((visibility("default")))

#endif
