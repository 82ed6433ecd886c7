"""What a customer owes."""

from invoice.money import percent_of


def total(lines, discount=0, tax=0):
    """`lines` are (price in cents, quantity). Tax is due on the discounted amount."""
    subtotal = sum(price * quantity for price, quantity in lines)
    net = subtotal - percent_of(subtotal, discount)
    return net + percent_of(net, tax)
