#pragma once

// The main function of a worker process.
int worker_main(void);
