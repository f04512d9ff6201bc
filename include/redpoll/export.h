#ifndef REDPOLL_EXPORT_H
#define REDPOLL_EXPORT_H

/* Marks what libredpoll.so exports. Everything else is hidden. A DLL's exports are listed when it is linked. */
#ifdef _WIN32
#define REDPOLL_API
#else
#define REDPOLL_API __attribute__((visibility("default")))
#endif

#endif
