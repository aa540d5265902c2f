/* Prints what the real driver's table says to two maps. */
#include <stdio.h>

#include "driver/driver.h"

int main(void) {
    const driver *drv = NULL;
    const char *why = NULL;
    if (driver_load_cuda(&drv, &why)) {
        puts(why);
        return 1;
    }
    for (int i = 0; i < 2; i++)
        puts(drv->map(0, 0, 0) == DRV_FAILED ? drv->last_error() : "not refused");
    return 0;
}
