"""Dormand and Prince's explicit pairs of order 5 and 8, and the rows of the integrator's work.

A step is a list of passes, each of which adds up to six weighted rates to a row. So one short loop
serves both pairs, and skips their zeros.
"""

from collections.abc import Iterator, Sequence

import numpy as np

FIFTH, EIGHTH = 0, 1
TERMS = 6  # in a pass
# The rows of the work array: 13 stages or extrapolations, then these, the last n times.
NEW, ERROR, TRIAL, RATE, STATE, ORDERING, COLUMN, MATRIX = range(13, 21)

# Each stage's weights of the rates before it. The last stage is the step's end.
# fmt: off
WEIGHTS = (
    (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ),
    (
        (0.05260015195876773,),
        (0.0197250569845379, 0.0591751709536137),
        (0.02958758547680685, 0, 0.08876275643042054),
        (0.2413651341592667, 0, -0.8845494793282861, 0.924834003261792),
        (1 / 27, 0, 0, 0.17082860872947386, 0.12546768756682242),
        (19 / 512, 0, 0, 0.17025221101954405, 0.06021653898045596, -9 / 512),
        (0.03709200011850479, 0, 0, 0.17038392571223998, 0.10726203044637328,
         -0.015319437748624402, 0.008273789163814023),
        (0.6241109587160757, 0, 0, -3.3608926294469414, -0.868219346841726, 27.59209969944671,
         20.154067550477894, -43.48988418106996),
        (0.47766253643826434, 0, 0, -2.4881146199716677, -0.590290826836843, 21.230051448181193,
         15.279233632882423, -33.28821096898486, -0.020331201708508627),
        (-0.9371424300859873, 0, 0, 5.186372428844064, 1.0914373489967295, -8.149787010746927,
         -18.52006565999696, 22.739487099350505, 2.4936055526796523, -3.0467644718982196),
        (2.273310147516538, 0, 0, -10.53449546673725, -2.0008720582248625, -17.9589318631188,
         27.94888452941996, -2.8589982771350235, -8.87285693353063, 12.360567175794303,
         0.6433927460157636),
        (0.054293734116568765, 0, 0, 0, 0, 4.450312892752409, 1.8915178993145003,
         -5.801203960010585, 0.3111643669578199, -0.1521609496625161, 0.20136540080403034,
         0.04471061572777259),
    ),
)
# The step's end less that of a lower order: of 4 for the one pair, and of 5 and 3 for the other.
ERRORS = np.zeros((2, 2, NEW))
ERRORS[FIFTH, 0, :7] = 71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40
ERRORS[EIGHTH, :, :12] = (
    (0.01312004499419488, 0, 0, 0, 0, -1.2251564463762044, -0.4957589496572502,
     1.6643771824549864, -0.35032884874997366, 0.3341791187130175, 0.08192320648511571,
     -0.022355307863886294),
    WEIGHTS[EIGHTH][-1],
)
ERRORS[EIGHTH, 1, [0, 8, 11]] -= 0.2440944881889764, 0.7338466882816118, 3 / 136
# fmt: on


def _passes(stages: Sequence[Sequence[float]]) -> Iterator[list[float]]:
    """The rows of the rates, the row added to, the row written, and the stage whose rates follow
    (or 0); then the weights, and the stage's share of the step."""
    for stage, weights in enumerate(stages, 1):
        used, base = [row for row, weight in enumerate(weights) if weight], STATE
        while used:
            rows, used = used[:TERMS], used[TERMS:]
            target = RATE if used else NEW if stage == len(stages) else TRIAL
            idle = [0] * (TERMS - len(rows))  # they read row 0, as later ones may hold NaN
            route = [*rows, *idle, base, target, 0 if used else stage]
            yield [*route, *(weights[row] for row in rows), *idle, sum(weights)]
            base = target


_TABLES = [np.array(list(_passes(stages))) for stages in WEIGHTS]
FIRST_PASS = np.cumsum([0, *map(len, _TABLES)]).astype(np.uintp)
ROUTES = np.vstack(_TABLES)[:, : TERMS + 3].astype(np.uintp)
SHARES = np.vstack(_TABLES)[:, TERMS + 3 :].copy()
