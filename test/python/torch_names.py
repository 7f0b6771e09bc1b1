"""Tests that errors name a tensor as its model does, even if the optimizer got no names."""

import unittest

from libgossip.torch import SGD
from torch import nn
from torch_support import new_folder, world

from libgossip import InputError


def make_model(width=2):
    return nn.ModuleDict({"body": nn.Linear(2, 2), "head": nn.Sequential(nn.Linear(2, width))})


class NamesTest(unittest.TestCase):
    def test_a_refused_tensor_has_its_own_name(self):
        model = make_model()
        model.head.double()
        self.assertRaisesRegex(InputError, "'head.0.weight' is", SGD, model.parameters())
        model.float()
        optimizer = SGD(model.parameters())
        model.head.double()
        self.assertRaisesRegex(InputError, "'head.0.weight' is", optimizer.step)

    def test_ranks_and_checkpoints_of_other_models_name_the_difference(self):
        model = make_model(2 + world.rank)
        self.assertRaisesRegex(InputError, "'head.0.weight'", SGD, model.parameters())
        folder, model = new_folder(), make_model(3)
        SGD(make_model().parameters()).save(folder)
        self.assertRaisesRegex(InputError, "'head.0.weight'", SGD(model.parameters()).load, folder)
