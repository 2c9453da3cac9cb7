/* Swings a pendulum whose equations of motion are the derivatives of a trained network, beside the true one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "pendulum.h"

typedef void Dynamics(const double *state, double *rate);

static void learned(const double *state, double *rate) {
    double energy;
    if (pendulum_run(state, &energy, rate) != 0) abort();
}

static void exact(const double *state, double *rate) {
    rate[0] = state[1];
    rate[1] = -sin(state[0]);
}

/* One step of the midpoint method. */
static void advance(Dynamics *dynamics, double *state, double dt) {
    double rate[PENDULUM_OUT_RATE_SIZE], middle[PENDULUM_IN_STATE_SIZE];
    dynamics(state, rate);
    for (int i = 0; i < 2; i++) middle[i] = state[i] + dt / 2 * rate[i];
    dynamics(middle, rate);
    for (int i = 0; i < 2; i++) state[i] += dt * rate[i];
}

int main(void) {
    double state[] = {1.5, 0}, truth[] = {1.5, 0};
    printf("time  learned    exact\n");
    for (int time = 0; time <= 10; time += 2) {
        printf("%4d %8.4f %8.4f\n", time, state[0], truth[0]);
        for (int step = 0; step < 2000; step++) {
            advance(learned, state, 0.001);
            advance(exact, truth, 0.001);
        }
    }
    return 0;
}
