/* The importer's end of a shared block. Its pages lie outside our ranges and budgets, and never move. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/share_wire.h"
#include "api/trim.h"

typedef struct import {
    list all;
    int device;
    drv_address base;
    offer layout;
    size_t mapped_pages;
    bool closed; /* during a capture, and so still mapped */
} import;

/* Taken before any device's lock. */
static pthread_mutex_t imports_lock = PTHREAD_MUTEX_INITIALIZER;
static list imports = {&imports, &imports};

static ebb_status receive_offer(int connection, offer *o, int *fd) {
    descriptor_room room = {0};
    struct iovec data = {.iov_base = o, .iov_len = sizeof *o};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = sizeof room};
    ssize_t bytes = TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC));
    if (bytes < 0)
        return fail(EBB_ERROR_IO, "cannot reach the block's owner: %s", strerror(errno));
    if (bytes != (ssize_t)sizeof *o)
        return fail(EBB_ERROR_INVALID_POINTER,
                    "the owner has freed the shared block, or refuses this process");
    if (!CMSG_FIRSTHDR(&message))
        return fail(EBB_ERROR_IO, "no file descriptor is left for a shared block; raise `ulimit -n`");
    memcpy(fd, CMSG_DATA(&room.header), sizeof *fd);
    return EBB_OK;
}

static drv_status map_next(const driver *drv, import *im, int fd) {
    size_t bytes = im->layout.page_bytes;
    drv_status status = im->base ? DRV_OK : drv->reserve(im->layout.pages * bytes, bytes, &im->base);
    drv_handle handle = 0;
    if (status || (status = drv->import_fd(fd, &handle)))
        return status;
    drv_address address = im->base + im->mapped_pages * bytes;
    if (!(status = drv->map(address, bytes, handle))) {
        im->mapped_pages++;
        status = drv->set_access(address, bytes, 1U << im->device, false);
    }
    drv->release(handle); /* the mapping keeps the memory */
    return status;
}

static void unmap_all(const driver *drv, import *im) {
    for (size_t i = 0; i < im->mapped_pages; i++)
        drv->unmap(im->base + i * im->layout.page_bytes, im->layout.page_bytes);
    if (im->base)
        drv->unreserve(im->base, im->layout.pages * im->layout.page_bytes);
}

static ebb_status map_all(const driver *drv, import *im, const ticket *t) {
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return fail(EBB_ERROR_IO, "cannot open a socket: %s", strerror(errno));
    limit_waits(connection);
    struct sockaddr_un address = door_address(t->door);
    ebb_status status = EBB_OK;
    if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, sizeof address)) ||
        TEMP_FAILURE_RETRY(send(connection, t, sizeof *t, MSG_NOSIGNAL)) < 0)
        status =
            fail(EBB_ERROR_IO, "cannot reach the block's owner, which may have ended: %s", strerror(errno));
    while (!status && (!im->base || im->mapped_pages < im->layout.pages)) {
        int fd = -1;
        if (!(status = receive_offer(connection, &im->layout, &fd))) {
            status = driver_result(drv, map_next(drv, im, fd));
            close(fd);
        }
    }
    close(connection);
    if (status)
        unmap_all(drv, im);
    return status;
}

ebb_status ebb_share_open(const ebb_share_handle *handle, int index, void **pointer) {
    if (!handle || !pointer)
        return fail(EBB_ERROR_INVALID_ARGUMENT, "ebb_share_open needs a handle and a result");
    ticket t;
    memcpy(&t, handle, sizeof t);
    if (t.magic != TICKET_MAGIC)
        return fail(EBB_ERROR_CORRUPT,
                    "this handle did not come from ebb_share; both processes need Ebbtide");
    device *dev = NULL;
    ebb_status status = device_get(index, &dev);
    if (status)
        return status;
    const driver *drv = lib.drv;
    import *im = calloc(1, sizeof *im);
    if (!im)
        return fail_malloc();
    im->device = index;
    drv_saved saved;
    if (!(status = driver_result(drv, drv->enter(index, &saved)))) {
        status = map_all(drv, im, &t);
        drv->leave(&saved);
    }
    if (status) {
        free(im);
        return status;
    }
    *pointer = as_pointer(im->base + im->layout.offset_bytes);
    pthread_mutex_lock(&imports_lock);
    list_append(&imports, &im->all);
    pthread_mutex_unlock(&imports_lock);
    return EBB_OK;
}

/* A wait for the device would invalidate a capture, so then the unmapping is left to the next close. */
static ebb_status close_import(import *im) {
    int index = im->device;
    visit v;
    ebb_status status = visit_index(&v, index);
    if (status)
        return status;
    bool capturing = v.dev->space.captures;
    if (!capturing)
        status = synchronize_device(v.dev);
    im->closed = !status;
    if (status || capturing)
        return visit_end(&v, status);
    device_unlock(v.dev);
    LIST_EACH(import, each, &imports, all)
        if (each->closed && each->device == index) {
            unmap_all(lib.drv, each);
            list_remove(&each->all);
            free(each);
        }
    device_lock(v.dev);
    return visit_end(&v, EBB_OK);
}

ebb_status ebb_share_close(void *pointer) {
    if (lib.forked || lib.exiting)
        return EBB_OK;
    import *found = NULL;
    pthread_mutex_lock(&imports_lock);
    LIST_EACH(import, im, &imports, all)
        if (!im->closed && im->base + im->layout.offset_bytes == (drv_address)pointer)
            found = im;
    ebb_status status = found && lib.drv
                            ? close_import(found)
                            : fail(EBB_ERROR_INVALID_POINTER, "%p did not come from ebb_share_open", pointer);
    pthread_mutex_unlock(&imports_lock);
    return status;
}
