# Trains the network, links it into the simulation, and runs that. PYTHON needs graphdiff's scipy extra.
PYTHON ?= python3
BUILD ?= build

.PHONY: run
run: $(BUILD)/simulate
	$(BUILD)/simulate

$(BUILD)/simulate: simulate.c $(BUILD)/pendulum.o
	$(CC) -O2 -Wall -I$(BUILD) $^ -lm -o $@

$(BUILD)/pendulum.o: train.py
	$(PYTHON) train.py --output $(BUILD)
