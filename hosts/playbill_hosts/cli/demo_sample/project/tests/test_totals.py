import unittest

from invoice.money import show
from invoice.totals import total


class TotalTest(unittest.TestCase):
    def test_lines_add_up(self):
        self.assertEqual(total([(250, 2), (199, 1)]), 699)

    def test_tax_is_due_on_the_discounted_amount(self):
        self.assertEqual(total([(1000, 1)], discount=10, tax=20), 1080)

    def test_tax_goes_to_the_nearest_cent(self):
        self.assertEqual(total([(1999, 1)], tax=8), 2159)

    def test_half_a_cent_rounds_up(self):
        self.assertEqual(total([(1050, 1)], tax=5), 1103)

    def test_amounts_show_in_dollars(self):
        self.assertEqual(show(1103), "$11.03")
