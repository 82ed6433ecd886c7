import unittest

from invoice.totals import total


class TotalTest(unittest.TestCase):
    def test_a_basket_has_its_discount_taken_off_before_tax(self):
        self.assertEqual(total([(250, 2), (500, 1)], discount=10, tax=20), 1080)
