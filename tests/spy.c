#include "tests/spy.h"

#include "api/library.h"
#include "tests/machine.h"

driver spy;

void install_spy(void) {
    spy = *drv;
    lib.devices[0]->space.drv = &spy;
}
