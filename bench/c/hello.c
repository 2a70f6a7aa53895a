// Start-up cost: allocates one object.
#include "peer.h"

static void *volatile sink;

int main(void) {
  Thread *t = peer_init();
  sink = new_bytes(t, 16);
}
